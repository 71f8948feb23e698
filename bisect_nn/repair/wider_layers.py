"""The remedy of putting the fewest layers in higher precision. Unlike other strategies, it runs the toolchain."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.layerwise.analysis import Analysis
from bisect_nn.layerwise.bench import USUAL_RUNS, Bench, Form
from bisect_nn.layerwise.samples import MOST_SEARCHED, Samples
from bisect_nn.precision.formats import INT8
from bisect_nn.repair.remedy import PRECISION, Case, Remedy
from bisect_nn.repair.runs import Ran, Runs
from bisect_nn.repair.step import Step
from bisect_nn.text.files import read_text
from bisect_nn.text.units import counted


def wider_layers(case: Case, ran: Ran, runs: Runs) -> Iterator[Remedy]:
    ways = {key: spec.widens for key, spec in case.option_specs.items() if spec.widens}
    if PRECISION not in case.allow or not ways or case.precision != INT8:
        return
    if (ran.config.min_sqnr, ran.config.min_cosine) == (None, None):
        runs.session.progress.note(
            "to search for layers to widen, give a target with --min-sqnr or --min-cosine"
        )
        return
    others = (one for one in runs.forms(ran.shipment) if one and one.digest != ran.model.digest)
    models, workspace = [ran.model, *islice(others, MOST_SEARCHED - 1)], ran.model.workspace
    samples = Samples([Form(number, model) for number, model in enumerate(models, 1)], ())
    with (
        runs.counting_as_whole(),
        runs.session_with(ran.config) as session,
        workspace.scratch() as scratch,
        OutputFolder(scratch / "found") as folder,
    ):
        analysis = Analysis(Bench(session, scratch, USUAL_RUNS), samples, False, folder)
        analysis.run(confirm_ranking=False)
        if (found := analysis.report.widening) is None or not found.options:
            return
        files = {
            key: read_text(Path(path)) for key, path in found.options.items() if ways.get(key) == "encodings"
        }
    step = Step(
        "wider layers",
        f"put {counted(found.layers, 'layer')} of {analysis.report.layer_count:,} in higher precision",
        options={key: value for key, value in found.options.items() if key not in files},
        files=files,
        cost="those layers take more time and memory",
    )
    # Another sample may need more layers.
    yield Remedy([step], screen=False, prepares=True)
