"""The one helper that drivers share. Standard library and numpy only, on Python 3.6 and later."""

from driverkit.imports import OWN_PROGRAMS, importing, installed, pip_advice
from driverkit.job import CpuNode, Job, Tensor
from driverkit.lifecycle import main, restart_with
from driverkit.steps import Steps
from driverkit.stops import Hang, NullBuild, Reboot, SetupError, Stop, ToolFailed, Undecided
from driverkit.tools import run_tool

__all__ = [
    "OWN_PROGRAMS",
    "CpuNode",
    "Hang",
    "Job",
    "NullBuild",
    "Reboot",
    "SetupError",
    "Steps",
    "Stop",
    "Tensor",
    "ToolFailed",
    "Undecided",
    "importing",
    "installed",
    "main",
    "pip_advice",
    "restart_with",
    "run_tool",
]
