"""Stand-in for TI's build of TVM."""

from ti_standin import SETTINGS

__version__ = SETTINGS["tvm"]
