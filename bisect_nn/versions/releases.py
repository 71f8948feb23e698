"""The releases to choose among: those on this machine, or those of a package, installed as they are needed."""

import contextlib
import functools
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.environments import NUMPY_1, environment, pip_environment
from bisect_nn.toolchain.kinds.installation import for_installation, interpreter_path

_HINDSIGHT = (NUMPY_1,)
_LISTING_TIMEOUT = 300
_NO_RELEASE = "0+no.such.release"
# Newer releases of pip give the yanked ones a line of their own.
_LISTED = re.compile(r"(?:from|yanked) versions: ([^)\n]+)")


@dataclass(frozen=True)
class Release:
    name: str
    setups: Callable[[], Iterator[Config]]
    """Ways to run it. The next is tried only if this one is unusable. Raises if it cannot be installed."""


def listed(config: Config, pythons: Sequence[str], sdks: Sequence[str]) -> list[Release]:
    """The releases that the user listed.

    One interpreter may serve many SDKs, or the reverse. Two lists go in pairs.
    """
    count = max(len(pythons), len(sdks))
    if count < 2:
        raise InputError(
            "name the releases in order, good one first, with --python or --sdk for each; "
            "or use --package NAME --good A --bad B."
        )
    if 1 < min(len(pythons), len(sdks)) < count:
        raise InputError(f"{len(pythons)} --python and {len(sdks)} --sdk do not make pairs.")
    releases = []
    for at in range(count):
        python, sdk = (given[min(at, len(given) - 1)] if given else None for given in (pythons, sdks))
        own = for_installation(config, python, sdk)
        releases.append(
            Release((sdks if len(sdks) == count else pythons)[at], functools.partial(iter, [own]))
        )
    return releases


def published(
    config: Config, package: str, good: str, bad: str, extra: Sequence[str], base: str | None, sdk: str | None
) -> list[Release]:
    """The package's releases from `good` to `bad`. If `bad` is the older one, the search is for a fix."""
    try:
        canonicalize_name(package, validate=True)
        for requirement in extra:
            Requirement(requirement)
        ends = Version(good), Version(bad)
    except InvalidName:
        raise InputError(f"--package takes a name alone, such as onnxruntime, not {package!r}.") from None
    except InvalidRequirement:
        raise InputError(f"--with takes a requirement such as 'numpy<2', not {requirement!r}.") from None
    except InvalidVersion:
        raise InputError(
            f"--good and --bad take releases such as 1.18.1, not {good!r} and {bad!r}."
        ) from None
    if ends[0] == ends[1]:
        raise InputError("--good and --bad are the same release.")
    for_installation(
        config, sys.executable, sdk
    )  # A mistake in --cmd should show before anything is installed.
    python = interpreter_path(base, config) if base else sys.executable
    prereleases = any(end.is_prerelease for end in ends)
    known = [one for one in _versions(package, python) if prereleases or not one.is_prerelease]
    for flag, end in zip(("--good", "--bad"), ends, strict=True):
        if end not in known:
            raise InputError(
                f"{flag}: pip offers no {package} {end} for this Python. It offers {', '.join(map(str, known))}. "
                "For older releases, name an older interpreter with --python."
            )

    def setups(version: Version) -> Iterator[Config]:
        wanted = [f"{package}=={version}", *extra]
        yield for_installation(config, str(environment(wanted, base=python)), sdk)
        # Drivers need numpy, which not every package brings along.
        for more in (["numpy"], _HINDSIGHT):
            if not set(more) <= set(extra) and (more is _HINDSIGHT or not _has_numpy(wanted, python)):
                yield for_installation(config, str(environment([*wanted, *more], base=python)), sdk)

    between = sorted((one for one in known if min(ends) <= one <= max(ends)), reverse=ends[0] > ends[1])
    return [Release(f"{package} {version}", functools.partial(setups, version)) for version in between]


def _has_numpy(wanted: Sequence[str], python: str) -> bool:
    return any(environment(wanted, base=python).parent.parent.glob("lib/*/site-packages/numpy"))


def _versions(package: str, python: str) -> list[Version]:
    """List the releases through pip, so that the user's index, proxy and credentials apply.

    `pip index versions` leaves out yanked releases, which are often the very ones that broke something. Asked
    for a release that does not exist, pip names them all.
    """
    argv = [
        python,
        "-m",
        "pip",
        "download",
        "--disable-pip-version-check",
        "--no-input",
        "--no-color",
        "--pre",
    ]
    env = pip_environment(python)
    try:
        with tempfile.TemporaryDirectory(prefix="nnb-") as unused:
            said = subprocess.run(
                [*argv, "--dest", unused, f"{package}=={_NO_RELEASE}"],
                env=env,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_LISTING_TIMEOUT,
            ).stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolchainError(f"cannot list the releases of {package} with {python}: {error}") from None
    versions = set()
    for text in ",".join(_LISTED.findall(said)).split(","):
        with contextlib.suppress(InvalidVersion):  # An invalid version cannot be put in order.
            versions.add(Version(text))
    if not versions:
        # A warning about the index is the only sign of why there are none.
        lines = [line for line in said.strip().splitlines() if _NO_RELEASE not in line]
        raise ToolchainError(
            f"pip lists no releases of {package} for this Python. Check the name, and pip's index."
            + (f" It said: {lines[-1]}" if lines else "")
        )
    return sorted(versions)
