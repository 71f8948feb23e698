"""Finding an unpacked SDK, and calling its host tools as its envsetup.sh would have them called."""

import os
import re
import shutil
import subprocess
import sys
from shlex import quote
from typing import Dict, List, Optional, Tuple

from driverkit import Job, NullBuild, SetupError, run_tool

HOST = "x86_64-linux-clang"
VARIABLES = {
    "snpe": ("SNPE_ROOT", "QAIRT_SDK_ROOT", "QNN_SDK_ROOT"),
    "qnn": ("QNN_SDK_ROOT", "QAIRT_SDK_ROOT", "SNPE_ROOT"),
}


class Sdk:
    def __init__(self, root: str) -> None:
        self.root = root
        self.version = _read_version(root)
        self._environment: Optional[Dict[str, str]] = None

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def has(self, tool: str) -> bool:
        return os.path.isfile(self.path("bin", HOST, tool))

    @property
    def is_snpe1(self) -> bool:
        return self.version.startswith("1.") if self.version[0].isdigit() else not self.has("snpe-dlc-quant")

    def require(self, tool: str) -> None:
        """Tools are called by name, so one that is unusable here could be taken from another SDK on PATH."""
        path = self.path("bin", HOST, tool)
        if not self.has(tool):
            raise SetupError(
                "this SDK ({}) has no {}. Unpack it again, or use a release that has it.".format(
                    self.version, tool
                )
            )
        if not os.access(path, os.X_OK):
            raise SetupError(
                "{} is not executable. Run: chmod +x {}/*".format(tool, quote(os.path.dirname(path)))
            )

    def environment(self) -> Dict[str, str]:
        if self._environment is None:
            self._environment = dict(os.environ, **dict.fromkeys(VARIABLES["snpe"], self.root))
            for name, folders in (
                ("PATH", [self.path("bin", HOST), _python_shim(), os.path.dirname(sys.executable)]),
                ("LD_LIBRARY_PATH", [self.path("lib", HOST)]),
                ("PYTHONPATH", [self.path("lib", "python")]),
            ):
                self._environment[name] = os.pathsep.join(filter(None, [*folders, os.environ.get(name)]))
            # The SDK's Python modules and qnn-net-run link to libpython, which conda and pyenv keep here.
            self._environment["LD_LIBRARY_PATH"] += os.pathsep + os.path.join(sys.base_prefix, "lib")
        return self._environment

    def make(self, job: Job, product: str, argv: List[str]) -> None:
        """Run a tool for one file. Some of them exit 0 without it, even after a crash."""
        self.require(argv[0])
        missing = "{} wrote no {}".format(argv[0], os.path.basename(product))
        script_step(job, argv)
        job.script("[ -s {} ] || {{ echo {}; exit 1; }}".format(quote(product), quote(missing)), shell=True)
        run_tool(job, argv, self.environment())
        if not os.path.isfile(product) or not os.path.getsize(product):
            raise NullBuild(missing)

    def ask(self, argv: List[str]) -> Tuple[int, str]:
        """The status and text of a tool that only informs. Neither is evidence about the model."""
        try:
            done = subprocess.run(
                [self.path("bin", HOST, argv[0]), *argv[1:]],
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            return 126, str(error)
        return done.returncode, done.stdout.decode("utf-8", "replace")


def start_script(job: Job) -> None:
    """Begin the plain script with what `Sdk.environment` sets."""
    job.script(
        "sdk=${{{}:-${{{}:-${{{}:?set it to the folder of the SDK}}}}}}".format(
            *VARIABLES[job.settings["family"]]
        ),
        'export SNPE_ROOT="$sdk" QNN_SDK_ROOT="$sdk" QAIRT_SDK_ROOT="$sdk"',
        'export PATH="$sdk/bin/{}:$PATH"'.format(HOST),
        'export LD_LIBRARY_PATH="$sdk/lib/{}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'.format(HOST),
        'export PYTHONPATH="$sdk/lib/python${PYTHONPATH:+:$PYTHONPATH}"',
        "",
        shell=True,
    )


def script_step(job: Job, argv: List[str]) -> None:
    job.script(" ".join(map(quote, argv)), shell=True)


def find_sdk(family: str) -> Sdk:
    runner = family + "-net-run"
    named = [(name, os.environ[name]) for name in VARIABLES[family] if os.environ.get(name)]
    for name, root in named:
        if os.path.isfile(os.path.join(root, "bin", HOST, runner)):
            return Sdk(os.path.realpath(root))
        # A mistyped path must not quietly select another release. The other family's variable may be
        # rightly set to an SDK that lacks this one.
        if name != VARIABLES[family][-1]:
            raise SetupError(
                "{} is {}, which has no bin/{}/{}. Set it to the folder that holds the SDK's bin/ and "
                "lib/.".format(name, root, HOST, runner)
            )
    on_path = shutil.which(runner)
    if on_path:
        sdk = Sdk(os.path.abspath(os.path.join(os.path.realpath(on_path), "..", "..", "..")))
        if sdk.has(runner):
            return sdk
    raise SetupError(
        "no {} SDK was found. Install the Qualcomm AI Runtime SDK (QAIRT){}, set {} to the folder that holds "
        "its bin/ and lib/, and name its converters' interpreter with --python.".format(
            family.upper(), " or the Neural Processing SDK" if family == "snpe" else "", VARIABLES[family][0]
        )
    )


def _read_version(root: str) -> str:
    for name, pattern in (
        ("sdk.yaml", r"^version: *['\"]?(\d[\d.]*)"),
        ("ReleaseNotes.txt", r"SNPE (\d+\.[\d.]*\d)"),
    ):
        try:
            with open(os.path.join(root, name), encoding="utf-8", errors="replace") as file:
                found = re.search(pattern, file.read(), re.M)
        except OSError:
            continue
        if found:
            return found.group(1)
    found = re.search(r"\d+\.\d+\.[\d.]*\d", os.path.basename(root))
    return found.group(0) if found else "of unknown version"


def _python_shim() -> str:
    """A folder whose `python3` is this interpreter: the converters take the first one on PATH.

    It is a script because a link to a virtual environment's interpreter would leave the environment.
    """
    folder = os.path.abspath("sdk-python")
    os.makedirs(folder, exist_ok=True)
    for name in ("python", "python3"):
        with open(os.path.join(folder, name), "wb") as file:
            file.write(os.fsencode('#!/bin/sh\nexec {} "$@"\n'.format(quote(sys.executable))))
        os.chmod(file.name, 0o755)
    return folder
