"""A toolchain changes where no fingerprint can see it, between two starts in one folder."""

import shutil
import signal

import pytest

from bisect_nn.graph.ir import walk
from tests.regress.rig import Rig, states, wait_for
from tests.support.networks import residual_network
from tests.support.toys import SEGFAULT, quick, small_model

MODEL = residual_network(2, middle=lambda net, x: net.node("Tanh", net.node("Softsign", x)), size=4)
# With names in lower case, grep finds only op types.
walk.rename_tensors(MODEL.graph, {name: name.lower() for name in walk.defined_in(MODEL.graph)})
for node in MODEL.graph.node:
    node.name = node.name.lower()


class Sdk:
    """The wrapper finds its library by a name that it works out."""

    def __init__(self, folder):
        self._library, self.script = folder / "lib.1", folder / "wrap.sh"
        self.script.write_text(f'. {folder}/l"$(echo ib)".$((0 + 1))\nexit 0\n')
        self.cmd = f"sh {self.script} {{model}}"

    def fails_on(self, *ops, then=SEGFAULT):
        self._library.write_text("".join(f'grep -aq {op} "$1" && ' for op in ops) + f"{{ {then}; }}\n")


@pytest.mark.parametrize("stopped", [{}, {"max_runs": 9}])
@pytest.mark.parametrize("after", [["Tanh"], ["Gemm"], ["Gemm", "Softsign", "Tanh"]], ids="+".join)
def test_the_result_is_that_of_the_upgraded_toolchain(tmp_path, stopped, after):
    sdk = Sdk(tmp_path)
    sdk.fails_on("Softsign", "Tanh")
    quick(MODEL, tmp_path / "out", cmd=sdk.cmd, **stopped)
    sdk.fails_on(*after)
    result = quick(MODEL, tmp_path / "out", cmd=sdk.cmd)
    assert (sorted(culprit.op_type for culprit in result.culprits), result.minimal) == (after, True)
    assert result.reproduced[0] == result.reproduced[1]


def test_runs_are_shared_only_under_one_cache_key(tmp_path):
    sdk = Sdk(tmp_path)
    sdk.fails_on("Tanh")
    first, same, other = (
        quick(small_model(), tmp_path / "out", cmd=sdk.cmd, cache_key=key).runs for key in "aab"
    )
    assert same < first == other


def test_a_resumed_night_reports_no_pass_from_before_the_upgrade(tmp_path):
    rig, sdk = Rig(tmp_path, a="Abs", z="Sin"), Sdk(tmp_path)
    shutil.rmtree(rig.sdk)
    rig.write(f'[[toolchains]]\nname = "t"\ncmd = "{sdk.cmd}"\n')
    sdk.fails_on("Nothing")
    rig.night()
    sdk.fails_on("Sin", then=f"touch {tmp_path}/waiting; sleep 100")
    with rig.start("-j", "1") as night:
        wait_for(tmp_path / "waiting")
        night.send_signal(signal.SIGTERM)
    sdk.fails_on("Abs")
    night = rig.night()
    assert (night.exit_status, states(night)["z"]) == (1, "still passing")


def test_a_stored_other_failure_does_not_make_a_result_minimal(tmp_path):
    sdk = Sdk(tmp_path)
    sdk.fails_on(
        "Softsign", then="grep -aq Tanh \"$1\" && echo 'error: fused' || echo 'error: alone'; exit 1"
    )
    assert quick(MODEL, tmp_path / "out", cmd=sdk.cmd).nodes_after == 2
    sdk.fails_on("Softsign", then="echo 'error: fused'; exit 1")
    assert [culprit.op_type for culprit in quick(MODEL, tmp_path / "out", cmd=sdk.cmd).culprits] == [
        "Softsign"
    ]
