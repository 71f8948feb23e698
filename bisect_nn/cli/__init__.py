"""The `nnbisect` command. Each subcommand imports what it needs only when it runs."""

import errno
import os
import signal
import sys
import traceback
from typing import NoReturn

import click

from bisect_nn.cli.accuracy import accuracy
from bisect_nn.cli.fix import fix
from bisect_nn.cli.options import INTERRUPTED
from bisect_nn.cli.reduce import reduce
from bisect_nn.cli.regress import regress
from bisect_nn.cli.run import replay, run
from bisect_nn.cli.toolchains import backends, doctor
from bisect_nn.cli.versions import versions
from bisect_nn.errors import InputError, NnbisectError, ToolchainError
from bisect_nn.version import __version__

COMMANDS = [fix, run, accuracy, replay, backends, doctor, regress, versions]


def main() -> NoReturn:
    if sys.platform != "linux":
        _fail("it runs on Linux, as the vendors' SDKs do. On Windows, use WSL.", InputError.exit_status)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        sys.exit(_dispatch(sys.argv[1:]))
    except click.ClickException as error:
        error.show()
        sys.exit(InputError.exit_status)
    except NnbisectError as error:
        _fail(str(error), error.exit_status)
    except (KeyboardInterrupt, click.Abort):
        _fail("interrupted.", INTERRUPTED)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = (
            " Free some space, or point TMPDIR elsewhere; the same command then goes on where it stopped."
        )
        place = f" ({error.filename})" if error.filename else ""
        _fail(f"{error.strerror or error}{place}.{advice if full else ''}", ToolchainError.exit_status)
    except MemoryError:
        _fail("out of memory. The same command goes on where it stopped.", ToolchainError.exit_status)
    except Exception:
        # Python's own status for this is 1, which a script would take for a verdict on the model.
        traceback.print_exc()
        _fail("this is a bug in nnbisect. Please report it with the lines above.", os.EX_SOFTWARE)


def _dispatch(words: list[str]) -> int:
    """Reducing is the main job, so it needs no command's name."""
    named = {command.name: command for command in COMMANDS}
    if words[:1] == ["--version"]:
        click.echo(f"nnbisect {__version__}")
        return 0
    if words and words[0] in named:
        return named[words[0]].main(words[1:], f"nnbisect {words[0]}", standalone_mode=False) or 0
    rows = "\n".join(
        f"  nnbisect {name:9} {command.get_short_help_str(70)}" for name, command in named.items()
    )
    reduce.epilog = f"\b\nOther commands, each with its own --help:\n{rows}"
    return reduce.main(words, "nnbisect", standalone_mode=False) or 0


def _fail(message: str, status: int) -> NoReturn:
    from bisect_nn.text.progress import for_terminal

    click.echo(f"nnbisect: {for_terminal(message)}", err=True)
    sys.exit(status)
