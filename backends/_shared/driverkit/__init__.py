"""The one helper that drivers share. Standard library and numpy only, on Python 3.6 and later."""

from driverkit.imports import importing, pip_advice
from driverkit.job import CpuNode, Job, Tensor
from driverkit.lifecycle import main, restart_with
from driverkit.stops import Hang, NullBuild, Reboot, SetupError, Stop, ToolFailed, Undecided
from driverkit.tools import run_tool

__all__ = [
    "CpuNode",
    "Hang",
    "Job",
    "NullBuild",
    "Reboot",
    "SetupError",
    "Stop",
    "Tensor",
    "ToolFailed",
    "Undecided",
    "importing",
    "main",
    "pip_advice",
    "restart_with",
    "run_tool",
]
