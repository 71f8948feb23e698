"""repro.sh judges a run as nnbisect does, on the toolchain that fails and on one that is fixed."""

import pytest

import bisect_nn
from bisect_nn.errors import InputError
from tests.support.toys import quick, run_script, small_model, toy


def statuses(result, folder, fixed, **variables):
    (folder / "fixed").mkdir()
    programs = folder / "toy.sh", toy(folder / "fixed", ":", last=fixed)
    return [
        run_script(result.archive, folder / f"try {at}", NNBISECT_PROGRAM=program, **variables).returncode
        for at, program in enumerate(programs)
    ]


@pytest.mark.parametrize(
    ("printed", "match"),
    [
        (r"\033[1;31mERROR\033[0m: no kernel\n", "ERROR: no kernel"),
        (r"10%%\rERROR: no kernel\r\n", "^ERROR: no kernel$"),
        (r"ERROR:\n   no kernel\n", r"ERROR:\s+no kernel"),
        (r"\377\000ERROR:\nno kernel\n", "ERROR:\nno kernel"),
    ],
)
def test_a_match_is_found_in_the_log_as_it_is_shown(tmp_path, printed, match):
    script = toy(tmp_path, f"printf '{printed}'")
    result = quick(small_model(), tmp_path / "out", cmd=f"{script} {{model}}", match=match)
    assert statuses(result, tmp_path, fixed="echo ERROR; echo fine") == [1, 0]
    missing = toy(tmp_path, ":", last="no-such-npuc | cat")
    assert run_script(result.archive, tmp_path, NNBISECT_PROGRAM=missing).returncode == 3


@pytest.mark.parametrize(
    ("pattern", "argument", "writes"),
    [
        ("build/out.bin", "build/out.bin", 'echo x >"$2"'),
        ("build/*.bin", "", "echo x >build/a.bin"),
        ("**/*.bin", "settings.txt", 'mkdir -p a/b; cat "$2" >a/b/c.bin'),
        ("**/*.bin", "build/out.bin", 'echo x >"$2"'),
        ("**/*.onnx", "", "echo x >simple.onnx"),
        ("build", "build", 'echo x >"$2"/weights'),
        ("saved model", "", "mkdir -p 'saved model/a'; echo x >'saved model/a/b'"),
    ],
)
def test_a_product_may_be_in_a_folder_or_be_one(tmp_path, monkeypatch, pattern, argument, writes):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/out.bin").write_text("from a run by hand")
    (tmp_path / "settings.txt").write_text("x")
    toy(tmp_path, "mkdir 'saved model'; exit 0", last=writes)
    result = quick(small_model(), tmp_path / "out", cmd=f"./toy.sh {{model}} {argument}", expect_file=pattern)
    assert ([culprit.op_type for culprit in result.culprits], result.signature.kind.value) == (
        ["Tanh"],
        "null build",
    )
    assert statuses(result, tmp_path, writes, NNBISECT_FILE1=tmp_path / "settings.txt") == [1, 0]
    assert [path.read_text() for path in (tmp_path / "build").iterdir()] == ["from a run by hand"]


@pytest.mark.parametrize("name", ["out.bin", "*.bin"])
def test_an_absolute_product_comes_from_a_variable_and_must_be_new(tmp_path, name):
    for folder in ("mine", "theirs"):
        (tmp_path / folder).mkdir()
    (tmp_path / "theirs/out.bin").write_text("old")
    given = tmp_path / "mine" / name.replace("*.bin", "")
    writes = 'echo x >"$2"' + "/out.bin" * (name == "*.bin")
    command = f"{toy(tmp_path, 'exit 0', last=writes)} {{model}} {given}"
    result = quick(small_model(), tmp_path / "out", cmd=command, expect_file=f"{tmp_path}/mine/{name}")
    assert statuses(result, tmp_path, writes, NNBISECT_FILE1=str(given).replace("mine", "theirs")) == [1, 0]
    with pytest.raises(InputError, match="--expect-file"):
        bisect_nn.replay(result.archive, cmd=command)
