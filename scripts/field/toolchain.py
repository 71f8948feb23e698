"""A real toolchain as a command line, the same for nnbisect and for the judge."""

import os
from dataclasses import dataclass
from pathlib import Path

from scripts.toolchains import FIELD, RECIPES, dotnet_root, python_for

RUNNERS = Path(__file__).parent / "runners"


@dataclass(frozen=True)
class Toolchain:
    environment: str
    """Its name in scripts.toolchains."""
    template: str
    """A script in runners/ or a program of the environment, and its arguments with nnbisect's placeholders."""
    options: tuple[tuple[str, str], ...] = ()
    """Backend options, which the script reads from its environment."""

    @property
    def release(self) -> str:
        name = self.environment
        return (FIELD[name][1] if name in FIELD else RECIPES[name][0])[0].replace("==", " ")

    def words(self) -> list[str]:
        python = python_for(self.environment)
        first, *arguments = self.template.split()
        start = [python, RUNNERS / first] if first.endswith(".py") else [python.with_name(first)]
        return [*map(str, start), *arguments]

    def variables(self) -> dict[str, str]:
        """What must be set for it. Several toolchains start their environment's programs by name."""
        variables = {
            "PATH": f"{python_for(self.environment).parent}{os.pathsep}{os.environ['PATH']}",
            "ORT_DISABLE_TELEMETRY": "1",
            "RUST_BACKTRACE": "1",
            **dict(self.options),
        }
        if self.environment == "nncase":
            variables["DOTNET_ROOT"] = str(dotnet_root())
            variables["DOTNET_CLI_TELEMETRY_OPTOUT"] = variables["DOTNET_SYSTEM_GLOBALIZATION_INVARIANT"] = (
                "1"
            )
        return variables
