#!/bin/sh
# Count this start, and become the toolchain. Its output, status and signals stay its own.
echo >>"${FIELD_STARTS:-/dev/null}"
exec "$@"
