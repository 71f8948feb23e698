"""Keep one node of the pattern off the accelerator."""

from collections.abc import Iterator, Mapping

from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.index import label
from bisect_nn.repair.remedy import Case, Remedy
from bisect_nn.repair.selection import positions_of
from bisect_nn.repair.step import Edited, Step


def deny_lists(case: Case) -> Iterator[Remedy]:
    if not case.pattern or case.outcome.refusal:
        return
    index = case.pattern.small.index
    for key in (key for key, spec in case.option_specs.items() if spec.deny_list):
        for at in reversed(index.units):
            step = Step("deny list", f"keep {index.nodes[at].op_type} on the CPU", [key])
            # With its only node denied, the small model would not reach the toolchain.
            is_alone = len(index.units) == 1
            yield Remedy([step], [at], sparing=True, screen=not is_alone, prepares=is_alone)


def deny(model: Candidate, step: Step, options: Mapping[str, str]) -> Edited | None:
    """Options name nodes as the user does, even for a small model that has been scrubbed."""
    key, back = step.how[0], model.renaming.backwards()
    nodes = [model.index.nodes[at] for at in positions_of(model, step.nodes)]
    names = [(back.nodes if node.name else back.tensors).get(label(node), label(node)) for node in nodes]
    listed = ",".join(dict.fromkeys(filter(None, [options.get(key), *names])))
    return Edited(model, options={key: listed}) if names else None
