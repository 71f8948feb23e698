"""Runs inside gdb. Follows a whole process tree, and prints the frames of a crash in any of it.

Frames are written as in an Android crash report, so that one parser reads both.
"""

import os
import re
import signal
from typing import Any

import gdb  # type: ignore[import-untyped,unused-ignore]

_CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL")
_DEPTH = 24


def _mappings(pid: int) -> "list[tuple[int, int, int, str]]":
    """Start, end, load address and path of each mapped file."""
    found, bases = [], {}  # type: ignore[var-annotated]
    with open(f"/proc/{pid}/maps") as maps:
        for fields in (line.split(None, 5) for line in maps):
            if len(fields) == 6:
                start, end = (int(address, 16) for address in fields[0].split("-"))
                path = fields[5].strip()
                found.append((start, end, bases.setdefault(path, start), path))
    return found


def _frames() -> "list[tuple[int, str, str]]":
    """Offset, library and function of each. Symbols are slow to read, so only those that are met get read."""
    mappings = _mappings(gdb.selected_inferior().pid)
    read: set[str] = set()
    found: list[tuple[int, str, str]] = []
    frame = gdb.newest_frame()
    while frame is not None and len(found) < _DEPTH:
        pc = frame.pc()
        library = gdb.solib_name(pc)
        if library and library not in read:
            read.add(library)
            gdb.execute("sharedlibrary " + re.sub(r"[^\w/-]", ".", library), to_string=True)
            found, frame = [], gdb.newest_frame()  # reading symbols discards every frame
            continue
        base, path = next(((b, p) for start, end, b, p in mappings if start <= pc < end), (pc, "<unknown>"))
        found.append((pc - base, os.path.basename(path).replace(" ", "_"), frame.name() or ""))
        try:
            frame = frame.older()
        except gdb.error:
            break
    return found


def _print_frames() -> None:
    lines = ["", "[backtrace]"]
    for number, (offset, library, name) in enumerate(_frames()):
        lines.append(f"  #{number:02} pc {offset:016x}  {library}" + (f" ({name})" if name else ""))
    # This runs inside a command whose output is captured, and that would swallow a print.
    os.write(1, "\n".join([*lines, ""]).encode())


def _follow() -> int:
    crashed: set[int] = set()
    statuses: dict[int, int] = {}
    last_signal = [signal.SIGKILL]

    def on_stop(event: Any) -> None:
        if getattr(event, "stop_signal", "") in _CRASHES:
            last_signal[0] = signal.Signals[event.stop_signal]
            event.inferior_thread.switch()
            # A handler may raise the signal again, and only the first stack shows the fault.
            if gdb.selected_inferior().pid not in crashed:
                crashed.add(gdb.selected_inferior().pid)
                _print_frames()

    def on_exit(event: Any) -> None:
        statuses.setdefault(event.inferior.num, getattr(event, "exit_code", 128 + last_signal[0]))

    gdb.events.stop.connect(on_stop)
    gdb.events.exited.connect(on_exit)
    settings = "confirm off", "pagination off", "auto-solib-add off", "print thread-events off"
    # Without non-stop, the end of one process stops the others, and one that is in a vfork never goes on.
    settings += "print inferior-events off", "detach-on-fork off", "non-stop on"  # type: ignore[assignment]
    for setting in (*settings, "disable-randomization off"):
        gdb.execute(f"set {setting}")
    gdb.execute("handle all nostop noprint pass", to_string=True)
    gdb.execute(f"handle {' '.join(_CRASHES)} stop pass", to_string=True)
    gdb.execute("run", to_string=True)
    while 1 not in statuses:
        if not gdb.selected_inferior().pid:
            gdb.execute("inferior 1", to_string=True)
        gdb.execute("continue -a", to_string=True)
    return statuses[1]


if __name__ == "__main__":
    os._exit(_follow())
