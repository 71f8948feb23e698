"""Whole reductions on programs that wrap, bury or vary their cause. Each has a second bug that only cuts meet."""

import json
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

import bisect_nn
from tests.support.networks import residual_network
from tests.support.planted import Planted, blamed

pytestmark = pytest.mark.slow

MODEL = residual_network(3, lambda net, x: net.node("Tanh", net.node("Erf", x)), size=4)
HEAD = """
users = "Erf" in ops and "Tanh" in ops
other = not users and "Tanh" in ops
reason = "the table overflows" if users else "an activation comes first"
failing = users or other
"""
PROGRAMS = {
    "harmless lines for some nodes": """
for op in ops:
    if op in ("Relu", "Add"):
        print("error: no fast kernel for", op)
sys.exit("error: " + reason if failing else 0)
""",
    "a figure for each node": """
for at, op in enumerate(ops):
    print(f"layer {at} {op}: rounding error {random.random():.4f}")
sys.exit(reason if failing else 0)
""",
    "a Python chain": """
try:
    if failing:
        raise ValueError(reason)
except ValueError as error:
    raise RuntimeError("the conversion did not work") from error
""",
    "a heading": 'sys.exit(f"ERROR: the NPU backend rejected the partition:\\n  {reason}" if failing else 0)',
    "no error word": "sys.exit(reason if failing else 0)",
    "another language": 'sys.exit(("查找表溢出" if users else "激活层在最前") + "\\n编译中止" if failing else 0)',
    "an abort of .NET": """
if failing:
    print(f"Unhandled exception. System.Exception: {reason}\\n   at Npu.Main()", flush=True)
    os.abort()
""",
    "counters": 'sys.exit(f"Error: {len(ops)} layers, L{len(ops)}, plan p{len(ops)}q: {reason}" if failing else 0)',
    "a process id": 'sys.exit(f"ERROR {os.getpid()} plan.py {reason}" if failing else 0)',
    "a progress bar": """
for at in range(len(ops)):
    print(f"\\r{at}%|{'#' * at:40}| {at}/{len(ops)} [00:00<00:01, {random.random():.2f}it/s]", end="", flush=True)
sys.exit("ERROR: " + reason if failing else 0)
""",
}


@pytest.mark.parametrize("style", PROGRAMS)
def test_the_result_shows_the_users_bug_and_replays_as_the_same(style, tmp_path):
    planted = Planted(tmp_path, MODEL, HEAD + PROGRAMS[style])
    result = planted.reduce()
    assert (blamed(result), result["minimal"], len(result["other_failures"])) == (["Erf", "Tanh"], True, 1)
    assert ("查找表溢出" if style == "another language" else "the table overflows") in result["failure"]
    assert bisect_nn.replay(result["archive"], cmd=planted.cmd).same_as_bundle


NATIVE = {
    "a crash banner": (
        ("cc", "gdb"),
        "tool.c",
        ["cc", "-o", "tool", "tool.c"],
        "./tool",
        r"""
        #include <signal.h>
        #include <stdio.h>
        static void banner(int number) { fputs("FATAL: crashed\n", stderr); signal(number, SIG_DFL); raise(number); }
        void fuse(void) { *(volatile int *)0 = 1; }
        void lower(void) { *(volatile int *)8 = 2; }
        int main(int count, char **words) { signal(SIGSEGV, banner); if (words[1][0] == 't') fuse(); else lower(); }
        """,
    ),
    "a Rust panic": (
        ("rustc",),
        "tool.rs",
        ["rustc", "tool.rs"],
        "./tool",
        "fn main() { Err::<(), String>(std::env::args().nth(1).unwrap()).unwrap(); }",
    ),
    "a Java chain": (
        ("javac", "java"),
        "Tool.java",
        ["javac", "Tool.java"],
        "java -cp . Tool",
        """public class Tool { public static void main(String[] words) {
            throw new RuntimeException("the import did not work", new IllegalStateException(words[0])); } }""",
    ),
}


@pytest.mark.parametrize("style", NATIVE)
def test_real_runtimes_show_the_users_bug(style, tmp_path):
    needs, file, build, command, source = NATIVE[style]
    if not all(map(shutil.which, needs)):
        pytest.skip(f"needs {' and '.join(needs)}")
    (tmp_path / file).write_text(source)
    subprocess.run(build, cwd=tmp_path, check=True)
    argv = command.split()
    body = f"if failing:\n    os.chdir({str(tmp_path)!r})\n    os.execvp({argv[0]!r}, [*{argv}, reason])"
    result = Planted(tmp_path, MODEL, HEAD + body).reduce(backtrace=True)
    assert blamed(result) == ["Erf", "Tanh"]


def test_near_matches_that_stay_unexplained_are_reported_and_match_settles_them(tmp_path):
    body = 'sys.exit(f"error: no buffer for the {chr(97 + len(ops) % 26) * len(ops)} plan" if "Erf" in ops else 0)'
    planted = Planted(tmp_path, residual_network(1, lambda net, x: net.node("Erf", x), size=4), body)
    result = planted.reduce()
    assert not result["minimal"] and any("nearly the same words" in text for text in result["warnings"])
    assert blamed(planted.reduce("--match", "no buffer for")) == ["Erf"]


def test_a_word_that_changes_in_every_run_is_not_taken_for_flakiness(tmp_path):
    one_node = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Erf(x) }'
    )
    body = 'sys.exit(f"error: job {chr(97 + run) * 4} has no buffer" if "Erf" in ops else 0)'
    result = Planted(tmp_path, one_node, body).reduce("--keep-names", "--keep-weights")
    assert result["minimal"] and result["reproduced"][0] == result["reproduced"][1]


def test_a_last_check_with_no_verdict_is_no_sign_of_flakiness(tmp_path):
    steady = Planted(tmp_path, MODEL, 'sys.exit("error: no Erf" if "Erf" in ops else 0)')
    reproduced = steady.reduce()["reproduced"]
    (folder := tmp_path / "again").mkdir()
    body = f"if run == {len(steady.runs)}: os.kill(os.getpid(), signal.SIGTERM)\n"
    result = Planted(folder, MODEL, body + 'sys.exit("error: no Erf" if "Erf" in ops else 0)').reduce()
    assert (result["minimal"], result["reproduced"], result["warnings"]) == (True, reproduced, [])


def test_a_failure_with_no_message_and_no_backtrace_is_called_a_weak_match(tmp_path):
    result = Planted(tmp_path, MODEL, 'sys.exit("Erf" in ops)').reduce()
    assert [text for text in result["warnings"] if "match is weak" in text] and result["minimal"]


@pytest.mark.parametrize(
    "message",
    [
        "error: the input is not aligned",
        "error: the licence of {user} lacks Erf",
        "error: no display\nerror: no Erf",
    ],
)
def test_replay_knows_its_own_failure(message, tmp_path, monkeypatch):
    monkeypatch.setenv("USER", "marguerite")
    model = residual_network(1, lambda net, x: net.node("Erf", x), size=4)
    for node in model.graph.node:
        node.input[:] = ["input" if name == model.graph.input[0].name else name for name in node.input]
    model.graph.input[0].name = "input"
    text = message.format(user="marguerite")
    body = f'print({text.rpartition(chr(10))[0]!r})\nsys.exit({text.rpartition(chr(10))[2]!r} if "Erf" in ops else 0)'
    planted = Planted(tmp_path, model, body)
    bundle = Path(planted.reduce()["bundle"])
    assert "marguerite" not in json.dumps(json.loads((bundle / "report.json").read_text()))
    assert bisect_nn.replay(bundle, cmd=planted.cmd).same_as_bundle
    planted.script.write_text(planted.script.read_text().replace(text[-7:], " a different reason"))
    assert bisect_nn.replay(bundle, cmd=planted.cmd).same_as_bundle is False
