"""python -m scripts.benchmark [COMMAND]    results go to stdout as Markdown, progress to stderr"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from bisect_nn.toolchain.environments import cache_root
from scripts.benchmark import measurement, tables, waiting, with_nnbisect, with_polygraphy
from scripts.benchmark.cases import CASES, Case
from scripts.benchmark.generated import KINDS, case_called
from scripts.benchmark.measurement import Measurement
from scripts.benchmark.with_polygraphy import Caps

TOOLS = ("nnbisect", "polygraphy")
# The search was tuned on seeds below 600.
_FIRST_SEED, _SEEDS = 600, 6


@dataclass(frozen=True)
class _Choice:
    folder: Path
    caps: Caps
    named: tuple[str, ...]
    generated: list[str]

    def cases(self, *default: str) -> list[Case]:
        try:
            return [case_called(name) for name in self.named or default or self.generated]
        except KeyError as error:
            raise click.ClickException(
                f"no case is called {error}. The command `cases` lists them."
            ) from None


@click.group(invoke_without_command=True)
@click.option("--case", "-c", "named", multiple=True, metavar="NAME", help="A fixed case, or KIND-SEED.")
@click.option("--kind", "-k", "kinds", type=click.Choice(list(KINDS)), multiple=True, help="Only this kind.")
@click.option("--first-seed", default=_FIRST_SEED, show_default=True)
@click.option("--seeds", default=_SEEDS, show_default=True, help="How many faults of each kind.")
@click.option("--tool", "-t", "tools", type=click.Choice(TOOLS), multiple=True, help="Run only this tool.")
@click.option("-j", "at_once", default=1, show_default=True, help="Reductions at once.")
@click.option("--linear-runs", default=Caps.linear_runs, show_default=True, help="Cap on linear mode.")
@click.option("--seconds", default=Caps.seconds, show_default=True, help="Cap on each Polygraphy command.")
@click.option("--folder", type=click.Path(path_type=Path), help="For results and logs; default: the cache.")
@click.pass_context
def main(
    context: click.Context,
    named: tuple[str, ...],
    kinds: tuple[str, ...],
    first_seed: int,
    seeds: int,
    tools: tuple[str, ...],
    at_once: int,
    linear_runs: int,
    seconds: float,
    folder: Path | None,
) -> None:
    """Reduce generated faults with both tools. A tool that is left out keeps its stored results in the tables."""
    # Neither tool should pay for compiling its imports again at every start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    generated = [
        f"{kind}-{seed}" for kind in kinds or KINDS for seed in range(first_seed, first_seed + seeds)
    ]
    folder = (folder or cache_root() / "benchmark").absolute()
    context.obj = choice = _Choice(folder, Caps(linear_runs, seconds), named, generated)
    if context.invoked_subcommand:
        return
    work = [(case, tool) for case in choice.cases() for tool in tools or TOOLS]
    with ThreadPoolExecutor(at_once) as pool:
        for (case, tool), found in zip(
            work, pool.map(partial(_reduce, choice), *zip(*work, strict=True)), strict=True
        ):
            measurement.save(folder / f"{tool}.json", case.name, found)
            outcome = f"{found.result.nodes} nodes at run {found.runs_to_result} of {found.runs}"
            click.echo(f"{case.name}, {tool}: {outcome}, {found.wall:.1f} s {found.result.note}", err=True)
    context.invoke(table)
    click.echo(f"Traces, logs and bundles are in {folder}", err=True)


def _reduce(choice: _Choice, case: Case, tool: str) -> Measurement:
    work = waiting.fresh(choice.folder / tool / case.name)
    return (
        with_nnbisect.run(case, work) if tool == "nnbisect" else with_polygraphy.run(case, work, choice.caps)
    )


@main.command()
@click.pass_obj
def table(choice: _Choice) -> None:
    """Print the stored results."""
    tools = {}
    for tool in TOOLS:
        stored = measurement.load(choice.folder / f"{tool}.json")
        if results := {name: stored[name] for name in choice.named or choice.generated if name in stored}:
            tools[tool] = results
            click.echo(f"### {tool}\n\n{tables.each_case(results)}\n\n{tables.by_kind(results)}\n")
    if not tools:
        raise click.ClickException(f"{choice.folder} holds no results: run the benchmark first")
    if "nnbisect" in tools:
        click.echo(f"{tables.by_phase(tools['nnbisect'])}\n")
    click.echo(tables.summary("Medians", tools))


@main.command()
def cases() -> None:
    """Print the kinds of generated fault, and the fixed cases."""
    click.echo(tables.case_tables())


@main.command()
@click.pass_obj
def real(choice: _Choice) -> None:
    """Time both tools on real failures of onnxruntime and of Qualcomm's HTP."""
    chosen = choice.cases(*(name for name, case in CASES.items() if case.backend))
    click.echo(waiting.real_failures((case for case in chosen if case.backend), choice.folder, choice.caps))


@main.command()
@click.pass_obj
def warm(choice: _Choice) -> None:
    """Time nnbisect with a warm worker and without, on a toolchain that takes 2 s to import."""
    click.echo(waiting.warm_and_cold(choice.cases("op-100", "pair-100", "far_pair-100"), choice.folder))


@main.command()
@click.option("--delay", default=1.0, show_default=True, help="Seconds added to every toolchain run.")
@click.pass_obj
def jobs(choice: _Choice, delay: float) -> None:
    """Time nnbisect with -j 2 against -j 1."""
    click.echo(waiting.one_and_two_jobs(choice.cases("pair-100", "far_pair-100"), choice.folder, delay))


if __name__ == "__main__":
    main()
