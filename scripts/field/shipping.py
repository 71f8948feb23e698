"""Get each case's whole model through with `nnbisect fix`, and with onnxsim alone, and have both judged."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median

import onnx

from scripts.benchmark.tables import markdown
from scripts.field import measurement
from scripts.field.case import Case
from scripts.field.judge import computes_the_same, judge
from scripts.toolchains import python_for

_RESULT = "shipped.json"
_SIMPLIFY_SECONDS = 600


@dataclass(frozen=True)
class Shipped:
    claimed: bool
    """Whether nnbisect says that the model passes."""
    ships: bool
    """Whether the judge finds that too."""
    kinds: list[str]
    runs: int
    whole_runs: int
    wall: float
    baseline: bool


def _ships(case: Case, path: Path) -> bool:
    """The model passes when its toolchain is run directly, and computes on onnxruntime what the original does."""
    model, samples = onnx.load(path), case.samples(path)
    is_same = computes_the_same(onnx.load(case.model()), model, samples[0])
    return is_same and judge(case, model, samples).verdict.allows("passes")


def _baseline(case: Case, folder: Path) -> bool:
    simplified = folder / "simplified.onnx"
    words = [str(python_for("onnxsim-baseline")), "-m", "onnxsim", str(case.model()), str(simplified)]
    try:
        subprocess.run(words, check=True, capture_output=True, timeout=_SIMPLIFY_SECONDS)
    except subprocess.SubprocessError:
        return False
    return _ships(case, simplified)


def ship(case: Case, folder: Path, max_runs: int = measurement.MAX_RUNS) -> Shipped:
    """Start afresh in `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    words = measurement.command(case, folder / "out", max_runs)
    words = [*words[:3], "fix", *words[3:], "--no-bundles", "--json"]
    env, start = os.environ | case.toolchain.variables(), time.monotonic()
    with (folder / "log.txt").open("w") as log:
        done = subprocess.run(words, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log)
    wall = time.monotonic() - start
    if done.returncode not in (0, 1):
        raise RuntimeError(f"exit status {done.returncode}: see {folder / 'log.txt'}")
    result = json.loads(done.stdout)
    ships = result["passes"] and _ships(with_options(case, result["options"]), Path(result["model"]))
    kinds = [step["kind"] for step in result["steps"]]
    found = Shipped(
        result["passes"], ships, kinds, result["runs"], result["whole_runs"], wall, _baseline(case, folder)
    )
    (folder / _RESULT).write_text(json.dumps(asdict(found), indent=1))
    return found


def with_options(case: Case, options: Mapping[str, str]) -> Case:
    """A runner script takes each option as a variable of that name."""
    return replace(case, toolchain=replace(case.toolchain, options=tuple(options.items())))


def load(folder: Path) -> Shipped | None:
    path = folder / _RESULT
    return Shipped(**json.loads(path.read_text())) if path.exists() else None


def report(results: Mapping[str, Shipped]) -> str:
    shipped = [each for each in results.values() if each.ships]
    totals = [
        ["Shipped by `nnbisect fix`", f"{len(shipped)} of {len(results)}"],
        ["Shipped by onnxsim alone", f"{sum(each.baseline for each in results.values())} of {len(results)}"],
        [
            "Called passing, but not by the judge",
            str(sum(each.claimed > each.ships for each in results.values())),
        ],
        [
            "Median whole-model runs, where shipped",
            f"{median([each.whole_runs for each in shipped] or [0]):g}",
        ],
        ["Median whole-model runs, all cases", f"{median(each.whole_runs for each in results.values()):g}"],
        ["Median runs in all, where shipped", f"{median([each.runs for each in shipped] or [0]):g}"],
    ]
    rows = (
        [
            name,
            "yes" if each.baseline else "",
            "yes" if each.ships else "**claimed**" if each.claimed else "",
            str(each.whole_runs),
            str(each.runs),
            f"{each.wall:.0f} s",
            ", ".join(each.kinds) if each.claimed else "",
        ]
        for name, each in results.items()
    )
    header = ["Case", "onnxsim ships it", "`fix` ships it", "Whole-model runs", "Runs", "Wall", "Steps"]
    return f"{markdown(['Total', ''], totals)}\n\n{markdown(header, rows)}"
