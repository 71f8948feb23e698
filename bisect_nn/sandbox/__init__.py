"""Run one command under limits, and return its status and log."""

from bisect_nn.sandbox.client import Sandbox
from bisect_nn.sandbox.command import Command, Ending, Finished

__all__ = ["Command", "Ending", "Finished", "Sandbox"]
