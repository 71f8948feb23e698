"""Remove the user's paths, names, devices, environment and secrets from logs and command lines."""

from bisect_nn.failure.redact.paths import is_system_path
from bisect_nn.failure.redact.redactor import Redactor
from bisect_nn.failure.redact.secrets import is_secret_name

__all__ = ["Redactor", "is_secret_name", "is_system_path"]
