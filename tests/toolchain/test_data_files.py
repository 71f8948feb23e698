"""The files that a user's driver reads from its own folder."""

import sys

import pytest

from bisect_nn import InputError
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds import toolchain_for
from tests.backends.vendor_kit import chain
from tests.support.toys import members, quick, run_script

DRIVER = """
from pathlib import Path
from driverkit import main

def run(job, _):
    here, model = Path(__file__).parent, open("model.onnx", "rb").read()
    for file in [here / "ops.txt", here / "{}.json".format(job.backend), *(here / "tables").iterdir(), MORE]:
        if file.read_bytes() in model:
            raise ValueError("no kernel")

main(lambda job: None, run)
"""
DATA = ["ops.txt", "npu.json", "tables/more.csv"]
BYSTANDERS = ["notes.md", "model.onnx", "tables/env/pyvenv.cfg"]


def backend(tmp_path, more="", manifest=""):
    folder = tmp_path / "npu"
    for name in [*DATA, *BYSTANDERS[:2], "api_token.txt", "other/listed.bin"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("Tanh")
    (folder / "backend.toml").write_text(f"{manifest}\n[names.npu]\n")
    (folder / "driver.py").write_text(DRIVER.replace("MORE", more))
    return folder


def test_the_fingerprint_follows_the_data_and_nothing_else(tmp_path):
    folder = backend(tmp_path, 'here / "api_token.txt"', 'data = ["o*/*.bin"]')
    (folder / "tables/env").mkdir()

    def changes(name):
        before = toolchain_for(Config(backend=str(folder))).fingerprint()
        (folder / name).write_text("Erf")
        return toolchain_for(Config(backend=str(folder))).fingerprint() != before

    assert all(map(changes, [*DATA, "api_token.txt", "other/listed.bin"]))
    assert not any(map(changes, BYSTANDERS))


def test_the_data_is_in_the_bundle_and_is_listed(tmp_path):
    result = quick(chain([2], "Tanh"), tmp_path / "out", backend=backend(tmp_path), max_runs=5)
    packed = {name.removeprefix("repro/driver/") for name in members(result.archive) if "/driver/" in name}
    assert {name for name in packed if not name.endswith((".py", ".toml"))} == set(DATA)
    assert all(any(name in line for line in result.kept) for name in DATA)
    done = run_script(result.archive, tmp_path, NNBISECT_PYTHON=sys.executable)
    assert done.returncode == 1 and "ValueError: no kernel" in done.stderr


def test_a_secret_stays_behind_and_repro_sh_asks_for_it(tmp_path):
    folder = backend(tmp_path, 'here / "api_token.txt"')
    result = quick(chain([2], "Tanh"), tmp_path / "out", backend=folder, max_runs=5)
    assert "repro/driver/api_token.txt" not in members(result.archive)
    done = run_script(result.archive, tmp_path, NNBISECT_PYTHON=sys.executable)
    assert done.returncode == 3 and "leaves out driver/api_token.txt" in done.stderr


@pytest.mark.parametrize("pattern", ['"../x"', '"/x"', '""', "3", '"a**"'])
def test_the_manifest_lists_only_files_of_its_own_folder(tmp_path, pattern):
    with pytest.raises(InputError, match="data takes globs"):
        toolchain_for(Config(backend=str(backend(tmp_path, manifest=f"data = [{pattern}]"))))
