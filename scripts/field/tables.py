"""The results as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from scripts.benchmark.tables import markdown
from scripts.field.cases import CASES
from scripts.field.claims import Claim
from scripts.field.measurement import Measurement
from scripts.field.smallest import smallest_count

Results = Mapping[str, Measurement]

RUN_LIMIT = 80
_OTHER_CLAIMS = ("passing", "kept", "places", "workaround")


def report(results: Results) -> str:
    parts = [
        markdown(["Total", ""], list(_totals(results))),
        _results(results),
        "\n".join(_failed_claims(results)),
    ]
    return "\n\n".join(filter(None, parts))


def case_table() -> str:
    rows = (
        [name, case.toolchain.release, str(smallest_count(name) or "unknown"), case.about]
        for name, case in CASES.items()
    )
    return markdown(["Case", "Toolchain", "Smallest", "What fails"], rows)


def is_smallest(name: str, found: Measurement) -> bool:
    return found.same_failure and found.nodes <= (smallest_count(name) or 0)


def _totals(results: Results) -> Iterator[list[str]]:
    def share(label: str, good: Mapping[str, bool]) -> list[str]:
        bad = ", ".join(name for name, holds in good.items() if not holds)
        return [label, f"{sum(good.values())} of {len(good)}" + f" (not {bad})" * bool(bad)]

    found = results.items()
    yield ["Cases measured", f"{len(results)} of {len(CASES)}"]
    yield share(
        "Bundles written", {name: not each.status for name, each in found if not CASES[name].no_ticket}
    )
    yield share(
        "No ticket where none is due",
        {name: each.status == 1 for name, each in found if CASES[name].no_ticket},
    )
    yield share(
        "Bundles with the same failure", {name: each.same_failure for name, each in found if not each.status}
    )
    yield share(
        "At the known smallest size", {n: is_smallest(n, each) for n, each in found if smallest_count(n)}
    )
    bounded = {name: each for name, each in found if not CASES[name].many_runs}
    quick = {
        name: each.status == CASES[name].no_ticket and each.all_runs <= RUN_LIMIT
        for name, each in bounded.items()
    }
    yield share(f"Finished within {RUN_LIMIT} runs", quick)
    yield ["Median runs", f"{median(each.all_runs for _, each in found):g}"]
    for label, kinds in (
        ("Experiments", ["experiment"]),
        ("Size limits", ["limit"]),
        ("Other claims", _OTHER_CLAIMS),
    ):
        yield [
            f"{label} that hold",
            _held([claim for _, each in found for claim in each.of_kind(*kinds)]) or "none made",
        ]


def _held(claims: Sequence[Claim]) -> str:
    held, unchecked = (
        sum(claim.holds is True for claim in claims),
        sum(claim.holds is None for claim in claims),
    )
    text = f"{held} of {len(claims)}" + f", {unchecked} unchecked" * bool(unchecked)
    return "" if not claims else text if held == len(claims) else f"**{text}**"


def _results(results: Results) -> str:
    header = [
        "Case",
        "Model nodes",
        "Smallest",
        "Nodes",
        "Bytes",
        "Same failure",
        "Minimal",
        "Runs",
        "Starts",
    ]
    header += ["Wall", "Experiments", "Limits", "Other claims", "Kept", "More places", "Workaround"]
    rows = []
    for name, each in results.items():
        known = [name, str(each.model_nodes), str(smallest_count(name) or "")]
        effort = ["" if CASES[name].backend else str(each.starts), f"{each.wall:.0f} s"]
        if each.status:
            is_right = CASES[name].no_ticket and each.status == 1
            verdict = "no ticket" if is_right else f"**no bundle: status {each.status}**"
            rows.append([*known, "", "", verdict, "", "", *effort, *[""] * 6])
            continue
        result = [str(each.nodes), f"{each.bytes:,}", "yes" if each.same_failure else "**no**"]
        result += ["yes" if each.minimal else "no", str(each.runs)]
        claims = [_held(each.of_kind(*kinds)) for kinds in (["experiment"], ["limit"], _OTHER_CLAIMS)]
        rest = [str(each.kept or ""), str(each.more_places or ""), each.workaround]
        rows.append([*known, *result, *effort, *claims, *rest])
    return markdown(header, rows)


def _failed_claims(results: Results) -> Iterator[str]:
    for name, each in results.items():
        if not each.status and each.starts > each.runs:
            yield f"- {name}, runs: it counts {each.runs}, but started the command {each.starts} times"
        for claim in each.claims:
            if not claim.holds:
                state = "unchecked" if claim.holds is None else "false"
                yield f"- {name}, {state} {claim.kind}: `{claim.text}`: {claim.why}"
