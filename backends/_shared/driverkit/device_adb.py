"""A device reached through adb."""

import shutil
from typing import List

from driverkit.device_link import Link, LinkDown
from driverkit.stops import SetupError


class Adb(Link):
    default_folder = "/data/local/tmp"
    # The prefix of adb's messages varies with the release and the subcommand, so none is matched.
    advice = (
        (
            r"no (devices/emulators|devices|emulators) found",
            "adb sees no device. Plug one in, turn on USB debugging, and check `adb devices`.",
        ),
        (
            r"device '.*' not found",
            "adb says {}. Plug it in, or take the right serial from `adb devices`.",
        ),
        (
            r"device unauthorized",
            "the device is unauthorised. Unlock it and accept the USB debugging prompt.",
        ),
        (r"device offline", "the device is offline. Plug it in again, or run `adb reconnect offline`."),
        (r"device still (authorizing|connecting)", "adb says {}. Try again in a moment."),
        (
            r"insufficient permissions|no permissions",
            "this user may not open the USB device. Add a udev rule for it and join the plugdev group.",
        ),
    )

    def __init__(self, serial: str) -> None:
        if not shutil.which("adb"):
            raise SetupError("adb is not on PATH. Install Android's platform-tools, or the adb package.")
        self._adb = ["adb", "-s", serial] if serial else ["adb"]

    def shell_argv(self, script: str) -> List[str]:
        return [*self._adb, "shell", script]

    def push(self, files: List[str], folder: str, timeout: float) -> None:
        # Never --sync: it goes by whole-second times, and would leave the last candidate in place.
        self.check_copy(self.call([*self._adb, "push", *files, folder + "/"], timeout))

    def pull(self, folder: str, destination: str, timeout: float) -> None:
        self.check_copy(self.call([*self._adb, "pull", folder, destination], timeout))

    def down(self, client_text: bytes) -> LinkDown:
        if b"more than one " in client_text:
            raise SetupError(
                "adb sees more than one device. Choose with --device adb:SERIAL (see `adb devices`), "
                "once for each device to use."
            )
        return super().down(client_text)
