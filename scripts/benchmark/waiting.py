"""Comparisons of wall time. Each gives a Markdown table, and wants the machine to itself."""

import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from scripts.benchmark import tables, with_nnbisect, with_polygraphy
from scripts.benchmark.cases import HERE, Case
from scripts.benchmark.measurement import Reduction


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def real_failures(cases: Iterable[Case], folder: Path, caps: with_polygraphy.Caps) -> str:
    """nnbisect with its built-in backend, beside Polygraphy with a script that only runs the toolchain."""
    rows, shares = [], []
    for case in cases:
        assert case.backend
        work = fresh(folder / "nnbisect" / case.name)
        ours = with_nnbisect.timed(case, work, *case.backend())
        theirs = with_polygraphy.run(case, fresh(folder / "polygraphy" / case.name), caps)
        to_bundle, to_result = ours.bundled - ours.start, theirs.wall_to_result or theirs.wall
        shares.append(to_bundle / to_result)
        times = (f"{seconds:.1f} s" for seconds in (to_bundle, ours.end - ours.start, to_result))
        sizes = _nodes(with_nnbisect.judged(case, work, ours)), _nodes(theirs.result)
        rows.append([case.name, *sizes, *times, f"{shares[-1]:.2f}"])
    rows.append(["**median**", *[""] * 5, f"{median(shares):.2f}"])
    header = [
        "Case",
        "Nodes",
        "Polygraphy's",
        "To the bundle",
        "With experiments",
        "Polygraphy to its result",
    ]
    return tables.markdown([*header, "Ratio"], rows)


def warm_and_cold(cases: Iterable[Case], folder: Path) -> str:
    """The planted toolchain as a backend that takes two seconds to import."""
    os.environ["PYTHONPATH"] = str(HERE.parents[1])
    rows = []
    for case in cases:
        flags = ["--backend", str(HERE / "slow_backend"), "--option", f"fault={case.fault_arguments()[1]}"]
        rows.append(_two_ways(case, folder, {"cold": [*flags, "--no-warm"], "warm": flags}))
    return tables.markdown(["Case", "`--no-warm`", "Warm", "Speed-up", "Same model"], rows)


def one_and_two_jobs(cases: Iterable[Case], folder: Path, delay: float) -> str:
    rows = []
    for case in cases:
        flags = ["--cmd", shlex.join([*case.toolchain(Path(os.devnull), delay=delay), "{model}"])]
        rows.append(_two_ways(case, folder, {"j1": flags, "j2": [*flags, "-j", "2"]}))
    return tables.markdown(["Case", "`-j 1`", "`-j 2`", "Speed-up", "Same model"], rows)


def _two_ways(case: Case, folder: Path, ways: dict[str, list[str]]) -> list[str]:
    cells, seconds, models = [], [], set()
    for way, flags in ways.items():
        work = fresh(folder / way / case.name)
        done = with_nnbisect.timed(case, work, *flags)
        if not with_nnbisect.judged(case, work, done).same_failure:
            raise RuntimeError(f"nnbisect did not reduce {case.name}: see {work / 'log.txt'}")
        seconds.append(done.end - done.start)
        cells.append(f"{seconds[-1]:.1f} s, {done.report['runs']} runs")
        models.add((work / "out/repro/model.onnx").read_bytes())
    return [case.name, *cells, f"{seconds[0] / seconds[1]:.2f}x", "yes" if len(models) == 1 else "**no**"]


def _nodes(result: Reduction) -> str:
    return str(result.nodes) if result.same_failure else "**not the same failure**"
