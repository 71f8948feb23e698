"""Marks are planted at random in the model, the command, the options, the environment and the log.

Each mark that is in the zip must be listed under Kept.
"""

import io
import random
import re
import shlex
import string

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.toys import members, quick

VARIABLES = (
    "hf_token",
    "OPENAI_APIKEY",
    "DB_PASSWORD",
    "aws_access_key_id",
    "CUSTOMER",
    "project_name",
    "Pw",
)
ECHOES = ('echo "{name}=${name}"', 'echo "using ${name} now"', """echo "{{'{name}': '${name}'}}" """)
SECRET_WORDS = (
    "--token={}",
    "--password {}",
    "--api-key {}",
    "-Dclient.secret={}",
    "--url https://bob:{}@example.com/a",
    "--header 'Authorization: Bearer {}'",
    "--remote https://example.com/a?access_token={}",
)
PATH_WORDS = ("{}", "--config={}", "-I{}", "file://{}", "--out {}", "-Wl,-rpath,{}")
TOKEN_SHAPES = ("ghp_{}" + "a" * 30, "hf_{}" + "B" * 30, "glpat-{}" + "c" * 14, "xoxb-123456-{}")
DRIVER = """\
import os, subprocess, sys
from driverkit import main
def run(job, _):
    print(job.options, flush=True)
    if subprocess.run(["sh", os.environ["TOY_SCRIPT"], job.model]).returncode:
        os.kill(os.getpid(), 11)
main(lambda job: None, run)
"""


class Planter:
    def __init__(self, seed, folder):
        self.chance, self.folder, self.marks, self.numbers = random.Random(seed), folder, [], []

    def mark(self):
        letters = self.chance.choice([string.ascii_lowercase, string.ascii_letters + string.digits])
        self.marks.append("zq" + "".join(self.chance.choices(letters, k=self.chance.choice([4, 9, 20]))))
        return self.marks[-1]

    def number(self, kind):
        self.numbers.append(kind(self.chance.uniform(1e6, 9e6) if kind is int else self.chance.uniform(1, 9)))
        return self.numbers[-1]

    def some(self, items):
        return self.chance.sample(items, self.chance.randint(1, min(len(items), 4)))

    def path(self, spaces=True):
        gap = self.chance.choice(["", " "] if spaces else [""])
        folder = self.folder / f"{self.mark()}{gap}{self.mark()}" / self.mark()
        path = self.chance.choice([folder, folder / "settings.json"])
        if self.chance.random() < 0.6:
            folder.mkdir(parents=True)
            path.touch()
        return str(path)

    def model(self):
        x, a, b, y, weight = (self.mark() for _ in range(5))
        attributes = {
            self.mark(): self.number(float),
            self.mark(): self.number(int),
            self.mark(): [self.number(int), 2],
            self.mark(): self.mark(),
            self.mark(): helper.make_tensor_type_proto(TensorProto.FLOAT, [self.mark(), 3]),
        }
        domain = self.chance.choice(["", "com.microsoft", "ai.onnx.contrib", f"ai.onnx.{self.mark()}"])
        nodes = [
            helper.make_node("Add", [x, weight], [a], self.mark(), self.mark()),
            helper.make_node(self.mark(), [a], [b], self.mark(), domain=domain, **attributes),
            helper.make_node("Binarizer", [b], [y], domain="ai.onnx.ml", threshold=self.number(float)),
        ]
        ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, [self.mark(), 4])] for n in (x, y)]
        values = np.array([self.number(float) for _ in range(4)], np.float32)
        graph = helper.make_graph(nodes, self.mark(), *ends, [numpy_helper.from_array(values, weight)])
        opsets = {"": 17, "ai.onnx.ml": 3} | ({domain: 1} if domain else {})
        imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
        return helper.make_model(graph, ir_version=8, opset_imports=imports, producer_name=self.mark())

    def script(self, monkeypatch):
        """It fails while the model has all three nodes, and the custom one has its attributes."""
        lines = [
            'echo "arguments: $*"',
            'printf "%s\\n" "$@"',
            'grep -aoE "[[:alnum:]_.]{4,}" "$1" | xargs',
        ]
        for name in self.some(VARIABLES):
            forms = [self.mark, self.path, lambda: f"http://{self.mark()}:{self.mark()}@{self.mark()}:3128"]
            monkeypatch.setenv(name, self.chance.choice(forms)())
            lines.append(self.chance.choice(ECHOES).format(name=name))
        lines += [f"echo 'got {shape.format(self.mark())}'" for shape in self.some(TOKEN_SHAPES)]
        lines.append(f"echo 'cannot open {self.path()} for reading'")
        self.chance.shuffle(lines)
        # An attribute ends with its type: 2 is an int, 3 a string, 7 ints and 13 a type.
        wanted = ["Binarizer", "Add", *(rf"\xa0\x01\x{kind:02x}" for kind in (2, 3, 7, 13))]
        needs = "".join(f"LC_ALL=C grep -aqP '{one}' \"$1\" && " for one in wanted)
        needs += "echo 'error: no kernel' && kill -SEGV $$"
        (script := self.folder / "tool.sh").write_text("\n".join([*lines, needs, "exit 0"]))
        return script

    def command(self, script):
        words = [form.format(self.mark()) for form in self.some(SECRET_WORDS)]
        words += [form.format(shlex.quote(self.path("," not in form))) for form in self.some(PATH_WORDS)]
        self.chance.shuffle(words)
        return {"cmd": f"API_TOKEN={self.mark()} sh {script} {{model}} {' '.join(words)}"}

    def backend(self, script, monkeypatch):
        (backend := self.folder / "backend").mkdir()
        (backend / "driver.py").write_text(DRIVER)
        options = {"api_token": self.mark(), "cache": self.path(), "server": f"ftp://a:{self.mark()}@b/c"}
        (backend / "backend.toml").write_text(
            "[names.toy]\n" + "".join(f"[options.{key}]\n" for key in options)
        )
        monkeypatch.setenv("TOY_SCRIPT", str(script))
        return {"backend": backend, "options": options, "stop_after": "compile"}


def readable(name, content):
    content = content.partition(b"\n")[2]
    if name.endswith(".onnx"):
        model = onnx.load(io.BytesIO(content))
        return f"{model} {[numpy_helper.to_array(tensor) for tensor in model.graph.initializer]}"
    return f"{name} {content.replace(bytes(1), b'').decode(errors='replace')}"


@pytest.mark.parametrize("seed", range(10))
def test_no_mark_is_in_the_zip_unless_it_is_listed(tmp_path, monkeypatch, seed):
    planter = Planter(seed, tmp_path)
    (home := tmp_path / planter.mark()).mkdir()
    monkeypatch.chdir(home)
    onnx.save(planter.model(), path := home / f"{planter.mark()}.onnx")
    script = planter.script(monkeypatch)
    toolchain = planter.backend(script, monkeypatch) if seed % 3 == 2 else planter.command(script)
    result = quick(path, home / "out", **toolchain)

    assert result.nodes_after == 3
    text = " ".join(readable(*member) for member in members(result.archive).items())
    assert [mark for mark in planter.marks if mark in text and mark not in " ".join(result.kept)] == []
    numbers = [re.escape(str(number)[:7]) for number in planter.numbers]
    assert not re.findall("|".join(numbers), text)
    assert result.safe_to_post and result.shows_command
    assert result.kept == [], "nothing here is needed for the failure"
