"""The results as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median

from scripts.benchmark.cases import CASES
from scripts.benchmark.measurement import Measurement

Results = Mapping[str, Measurement]


def _size(count: float) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} KB"


_COLUMNS: dict[str, tuple[Callable[[Measurement], float | None], Callable[[float], str]]] = {
    "Nodes": (lambda m: m.result.nodes, "{:g}".format),
    "Bytes": (lambda m: m.result.bytes, _size),
    "Zip": (lambda m: m.result.zipped, _size),
    "Runs to result": (lambda m: m.runs_to_result, "{:g}".format),
    "Sent to result": (lambda m: m.sent_to_result, "{:.1f}x".format),
    "All runs": (lambda m: m.runs, "{:g}".format),
    "All sent": (lambda m: m.sent, "{:.1f}x".format),
    "Wall": (lambda m: m.wall, "{:.1f} s".format),
    "Harness": (lambda m: m.harness, "{:.1f} s".format),
    "Harness a run": (lambda m: m.harness_per_run, lambda seconds: f"{1000 * seconds:.0f} ms"),
}


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def is_smallest(case: str, measurement: Measurement) -> bool:
    return measurement.result.same_failure and measurement.result.nodes <= CASES[case].smallest


def case_table() -> str:
    rows = ([case.name, case.host, str(case.smallest), case.reason] for case in CASES.values())
    return markdown(["Case", "Model", "Smallest", "What fails"], rows)


def tool_table(results: Results) -> str:
    rows = [
        [name, str(each.model_nodes), str(CASES[name].smallest), *_medians([each]), _notes(each)]
        for name, each in results.items()
    ]
    rows.append(["**median**", "", "", *_medians(list(results.values())), ""])
    return markdown(["Case", "Model nodes", "Smallest", *_COLUMNS, "Notes"], rows)


def summary(tools: Mapping[str, Results]) -> str:
    """Medians over the cases that every tool has a result for."""
    names = [name for name in CASES if all(name in results for results in tools.values())]
    rows = []
    for tool, results in tools.items():
        smallest = sum(is_smallest(name, results[name]) for name in names)
        rows.append([tool, f"{smallest} of {len(names)}", *_medians([results[name] for name in names])])
    return markdown(["Medians", "At the smallest", *_COLUMNS], rows)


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
