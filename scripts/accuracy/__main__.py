"""python -m scripts.accuracy [MODEL...]    prints the accuracy benchmark as Markdown."""

import argparse
import tempfile

import onnx

import bisect_nn
from scripts.accuracy.baseline import least_by_own_error
from scripts.accuracy.subject import NAMES, Subject
from scripts.toolchains import python_for

HEADINGS = (
    "model",
    "layers",
    "8 bits",
    "16 bits",
    "target",
    "reached",
    "held out",
    "runs",
    "time",
    "widened",
    "baseline",
)


def row(subject: Subject) -> list[object]:
    graph = onnx.load(subject.model).graph
    every = [node.name or node.output[0] for node in graph.node]
    constants = {node.name or node.output[0] for node in graph.node if node.op_type == "Constant"}
    narrow, wide = subject.sqnr([]), subject.sqnr(every)
    target = round((narrow + wide) / 2, 1)
    with tempfile.TemporaryDirectory() as output:
        report = bisect_nn.accuracy(
            subject.model,
            "ort-qnn-int8",
            python=python_for("ort-qnn"),
            options={"soc_model": 57},
            inputs=subject.samples[:2],
            calibration=subject.samples,
            min_sqnr=target,
            output=output,
        )
    found, (count, nodes) = report.widening, least_by_own_error(subject, target)
    excluded = found.options["nodes_to_exclude"].split(",") if found else []
    sqnrs = narrow, wide, target, subject.sqnr(excluded), subject.sqnr(excluded, sample=1)
    return [
        subject.name,
        report.layer_count,
        *(f"{sqnr:.1f} dB" for sqnr in sqnrs),
        report.runs,
        f"{report.seconds:.0f} s",
        f"{found.layers} ({len({*excluded} - constants)} nodes)" if found else "none found",
        f"{count} ({len({*nodes} - constants)} nodes)",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(NAMES)}")
    names = parser.parse_args().models or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no model {min(unknown)}")
    print(f"| {' | '.join(HEADINGS)} |\n|{'---|' * len(HEADINGS)}")
    for name in names:
        print(f"| {' | '.join(map(str, row(Subject(name))))} |", flush=True)


if __name__ == "__main__":
    main()
