"""The ways a driver ends early. `main` turns each into an event, a log line and an exit status."""

from typing import Any, Dict


class Stop(Exception):
    event = ""
    exit_status = 1

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields: Dict[str, Any] = dict(fields, message=message)


class NullBuild(Stop):
    """A step came back without its product: no object, no artifact, no output file."""

    event = "null_build"


class ToolFailed(Stop):
    """A vendor program ended badly. `status` is its exit status; -11 and 139 both mean SIGSEGV."""

    event = "tool_failed"

    def __init__(self, tool: str, status: int) -> None:
        died = status < 0 or 128 < status < 160
        how = "was killed by signal {}".format(-status if status < 0 else status - 128)
        how = how if died else "exited with status {}".format(status)
        super().__init__("{} {}".format(tool, how), tool=tool, status=status)
        self.exit_status = 128 - status if status < 0 else status


class Hang(Stop):
    """The driver stopped a program that nnbisect cannot reach, such as one on a device."""

    event = "hang"
    exit_status = 124


class Reboot(Stop):
    """The device restarted during the run. It counts as a failure only if it happens again and again."""

    event = "reboot"


class SetupError(Stop):
    """The toolchain is unusable whatever the model. The message names the fix."""

    event = "setup_error"
    exit_status = 3


class Undecided(Stop):
    """The run says nothing about the model. With `retry` (a lost link, a busy licence) it is tried again."""

    event = "undecided"
    exit_status = 3

    def __init__(self, message: str, retry: bool = False) -> None:
        super().__init__(message, retry=retry)
