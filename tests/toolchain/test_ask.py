"""`--ask`, through a real terminal."""

import json
import subprocess

import onnx
import pexpect
import pytest

from scripts.samples.builder import Builder
from tests.support.planted import NNBISECT

pytestmark = pytest.mark.slow
PROMPT = r"or s\[k\]ip\? "


def network():
    """250 nodes, in blocks that differ only in their widths."""
    net = Builder("wide", opset=13)
    x = net.input("x", [1, 3, 8, 8])
    for block in range(62):
        x = net.relu(net.conv(x, 4 + block // 8, kernel=3))
        x = net.add(x, net.node("Erf" if block == 40 else "Sigmoid", x))
    net.output(net.node("Softmax", net.node("Flatten", x)))
    return net.model()


def has_erf(model):
    return any(node.op_type == "Erf" for node in model.graph.node)


def has_seven_filters(model):
    filters = {tensor.name for tensor in model.graph.initializer if tensor.dims[:2] == [7, 6]}
    return any(node.op_type == "Conv" and node.input[1] in filters for node in model.graph.node)


class Person:
    def __init__(self, folder, fails):
        self.folder, self.fails, self.shown = folder, fails, []
        onnx.save(network(), folder / "model.onnx")

    def sit(self, stop_after=None, typo=""):
        """Answer until nnbisect ends, or press Ctrl-C in place of an answer. Returns the exit status."""
        terminal = pexpect.spawn(
            NNBISECT[0], [*NNBISECT[1:], "model.onnx", "--ask", "-o", "out"], cwd=self.folder, timeout=120
        )
        while terminal.expect([pexpect.EOF, PROMPT]):
            if len(self.shown) == stop_after:
                terminal.sendintr()
            elif typo:
                terminal.sendline(typo)
                typo = ""
            else:
                self.shown.append(
                    (self.folder / "out/ask/model.onnx").read_bytes()
                    + (self.folder / "out/ask/inputs.npz").read_bytes()
                )
                terminal.sendline(
                    "s" if self.fails(onnx.load(self.folder / "out/ask/model.onnx")) else "Pass"
                )
        terminal.close()
        self.last_words = terminal.before.decode()
        return terminal.exitstatus

    @property
    def report(self):
        return json.loads((self.folder / "out/repro/report.json").read_text())


@pytest.mark.parametrize(
    ("fails", "op"), [(has_erf, "Erf"), (has_seven_filters, "Conv")], ids=["op", "shape"]
)
def test_one_node_of_250_is_found_in_15_questions_and_none_comes_twice(fails, op, tmp_path):
    person = Person(tmp_path, fails)
    assert person.sit(typo="yes") == 0, person.last_words
    report = person.report
    assert (report["original_nodes"], report["model"]["op_types"], report["minimal"]) == (250, [op], True)
    assert len(set(person.shown)) == len(person.shown) <= 15
    assert (report["failure"]["reproduced"], report["failure"]["attempts"], report["kept"]) == (1, 1, [])


def test_ctrl_c_loses_no_answer_and_a_finished_search_asks_nothing(tmp_path):
    person = Person(tmp_path, has_erf)
    assert person.sit(stop_after=2) == 130
    assert person.sit() == 0
    assert len(set(person.shown)) == (asked := len(person.shown))
    assert (person.sit(), len(person.shown)) == (0, asked)


def call(folder, typed, *flags):
    onnx.save(network(), folder / "model.onnx")
    command = [*NNBISECT, "model.onnx", "--ask", "-o", "out", *flags]
    return subprocess.run(command, cwd=folder, input=typed, capture_output=True, text=True)


def test_a_skip_and_another_failure_are_kept_and_an_answer_can_be_corrected(tmp_path):
    first = call(tmp_path, "k\nother\n")
    assert (first.returncode, "its input has ended" in first.stderr) == (2, True)
    assert "Question 3:" in call(tmp_path, "").stderr
    answers = tmp_path / "out/ask/answers.txt"
    answers.write_bytes(
        b"\xef\xbb\xbf" + answers.read_bytes().replace(b"skip", b"Same").replace(b"\n", b"\r\n")
    )
    assert "run 2: " in (corrected := call(tmp_path, "", "-v").stderr) and "you skipped it" not in corrected
    answers.write_text("perhaps")
    broken = call(tmp_path, "")
    assert (broken.returncode, "Mend or delete 'perhaps'" in broken.stderr) == (2, True)


def test_no_toolchain_option_goes_with_it(tmp_path):
    done = call(tmp_path, "", "--backend", "ort")
    assert (done.returncode, "--ask and --backend cannot be combined" in done.stderr) == (2, True)
