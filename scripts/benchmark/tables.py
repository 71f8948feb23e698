"""The results as Markdown."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median

from scripts.benchmark.cases import CASES
from scripts.benchmark.generated import KINDS, case_called
from scripts.benchmark.measurement import Measurement

Results = Mapping[str, Measurement]


def _size(count: float) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} KB"


_COLUMNS: dict[str, tuple[Callable[[Measurement], float | None], Callable[[float], str]]] = {
    "Nodes": (lambda m: m.result.nodes, "{:g}".format),
    "Bytes": (lambda m: m.result.bytes, _size),
    "Runs to result": (lambda m: m.runs_to_result, "{:g}".format),
    "Sent to result": (lambda m: m.sent_to_result, "{:.1f}x".format),
    "Runs to bundle": (lambda m: m.runs_to_bundle, "{:g}".format),
    "All runs": (lambda m: m.runs, "{:g}".format),
    "Wall": (lambda m: m.wall, "{:.1f} s".format),
    "Own time a run": (lambda m: m.harness_per_run, lambda seconds: f"{1000 * seconds:.0f} ms"),
}


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def is_smallest(case: str, measurement: Measurement) -> bool:
    return measurement.result.same_failure and measurement.result.nodes <= case_called(case).smallest


def case_tables() -> str:
    kinds = markdown(["Kind", "What fails"], ([kind, about] for kind, (_, _, about) in KINDS.items()))
    rows = ([case.name, case.host, str(case.smallest), case.reason] for case in CASES.values())
    return f"{kinds}\n\n{markdown(['Case', 'Model', 'Smallest', 'What fails'], rows)}"


def each_case(results: Results) -> str:
    rows = (
        [name, case.host, case.reason, str(case.smallest), *_medians([each]), _notes(each)]
        for name, each in results.items()
        for case in [case_called(name)]
    )
    return markdown(["Case", "Model", "What fails", "Smallest", *_COLUMNS, "Notes"], rows)


def summary(title: str, groups: Mapping[str, Results]) -> str:
    """A row of medians for each group of results."""
    rows = []
    for group, results in groups.items():
        smallest = sum(is_smallest(name, each) for name, each in results.items())
        rows.append([group, f"{smallest} of {len(results)}", *_medians(list(results.values()))])
    return markdown([title, "At the smallest", *_COLUMNS], rows)


def by_kind(results: Results) -> str:
    groups: dict[str, dict[str, Measurement]] = {}
    for name, each in results.items():
        groups.setdefault(name.partition("-")[0], {})[name] = each
    return summary("Kind", groups)


def by_phase(results: Results) -> str:
    """The mean runs of each phase and of its passes."""
    totals: dict[str, Counter[str]] = {}
    for each in results.values():
        for phase, passes in each.phases.items():
            totals.setdefault(phase, Counter()).update(passes)
    rows = (
        [phase, f"{passes.total() / len(results):.1f}", ", ".join(_shares(passes, len(results)))]
        for phase, passes in totals.items()
    )
    return markdown(["Phase", "Mean runs", "Of which"], rows)


def _shares(passes: Counter[str], cases: int) -> list[str]:
    return [f"{name} {runs / cases:.1f}" for name, runs in passes.most_common() if runs >= cases / 20]


def _medians(measurements: Sequence[Measurement]) -> list[str]:
    cells = []
    for value_of, show in _COLUMNS.values():
        values = [value for each in measurements if (value := value_of(each)) is not None]
        cells.append(show(median(values)) if values else "")
    return cells


def _notes(measurement: Measurement) -> str:
    notes = {
        measurement.result.note: True,
        "**not the same failure**": not measurement.result.same_failure,
        f"{measurement.invalid} invalid": measurement.invalid > 0,
        f"{measurement.ill_shaped} ill-shaped": measurement.ill_shaped > 0,
    }
    return ", ".join(note for note, applies in notes.items() if note and applies)
