import socket

import pytest

from bisect_nn.failure.redact import Redactor
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.privacy import redactor_for


@pytest.fixture
def redact(tmp_path, monkeypatch):
    monkeypatch.setenv("USER", "alice")
    monkeypatch.setenv("HOME", "/home/alice")
    monkeypatch.setenv("VENDOR_API_KEY", "k-12345678")
    monkeypatch.setattr(socket, "gethostname", lambda: "lab7.corp.example")
    return Redactor(["/srv/Project X"], ["adb:R58M123ABC", "ssh:dev@board9:2222"])


@pytest.mark.parametrize(
    ("line", "posted"),
    [
        ("opening /srv/Project X/models/net.cfg now", "opening <path>/net.cfg now"),
        ("/home/alice/env/lib/site-packages/tvm/relay.py:12", "<path>/tvm/relay.py:12"),
        ("alice@lab7.corp.example, lab7", "<user>@<host>, <host>"),
        ("device R58M123ABC; ssh dev@board9", "device <device>; ssh <device>@<device>"),
        ("auth=k-12345678", "auth=<secret>"),
        ("\x1b[31m/tmp/nnb-a1b2/17/model.onnx\x1b[0m", "model.onnx"),
    ],
)
def test_the_machine_is_taken_out(redact, line, posted):
    assert redact(line) == posted


@pytest.mark.parametrize(
    "line", ["/usr/lib/libc.so.6", "/vendor_build/src/conv.cc:88: malice", "node /encoder.1/attention/Cast"]
)
def test_what_tells_the_vendor_something_stays(redact, line):
    assert redact(line) == line


@pytest.mark.parametrize("name", ["root", "build", "node"])
def test_a_user_name_that_is_an_everyday_word_is_replaced_only_in_an_address(monkeypatch, name):
    monkeypatch.setenv("USER", name)
    assert Redactor([])(f"no {name} node; ssh {name}@far") == f"no {name} node; ssh <user>@far"


def test_private_text_is_found_in_a_binary_file(redact):
    assert not redact.is_in(b"\x08\x07Conv\x00/tmp/nnb-a1b2/3/model.onnx\x00/vendor_build/src/conv.cc\xff")
    for text in (b"/srv/Project X", b"by alice", b"k-12345678", b"/home/alice/tmp/nnb-a1b2/3/model.onnx"):
        assert redact.is_in(b"\x08\x07" + text + b"\x00")


@pytest.mark.parametrize(
    ("line", "posted"),
    [
        ("db_password=error PIN=42 MODE=model", "db_password=<secret> PIN=<secret> MODE=<value>"),
        ("{'MODE': 'model', 'client': 'zorblat'}", "{'MODE': '<value>', 'client': '<value>'}"),
        ("error: the model for zorblat has 42 nodes", "error: the model for <value> has 42 nodes"),
        ("onnx2tf 1.22.3 failed", "onnx2tf 1.22.3 failed"),
        (
            "GET https://bob:hunter2@example.com/a?token=abcd&b=1",
            "GET https://<secret>@example.com/a?token=<secret>&b=1",
        ),
        ("login --password 'two words' -v", "login --password '<secret>' -v"),
        (f"using ghp_{'a1' * 18}.", "using <secret>."),
        (
            "unexpected token: Conv; max_tokens=4096 key=axis",
            "unexpected token: Conv; max_tokens=4096 key=axis",
        ),
        (
            "pad_token=0 token_type_ids=int64 --tokenizer bert",
            "pad_token=0 token_type_ids=int64 --tokenizer bert",
        ),
    ],
)
def test_values_go_without_garbling_the_log(monkeypatch, line, posted):
    variables = {"db_password": "error", "PIN": "42", "MODE": "model", "client": "zorblat", "SDK": "1.22.3"}
    for name, value in {**variables, "CONDA_DEFAULT_ENV": "onnx2tf"}.items():
        monkeypatch.setenv(name, value)
    assert Redactor([])(line) == posted


@pytest.mark.parametrize(
    ("line", "posted"),
    [
        ("no file {}/old (copy)/My Client in use", "no file <path> in use"),
        ("cc -I{}/acme/include -isystem{}/acme a.c", "cc -I<path> -isystem<path> a.c"),
        ("sqlite:///{}/acme/runs.db", "sqlite:///<path>/runs.db"),
        ("wrote {}/not yet made/out.bin and/or more.", "wrote <path>/out.bin and/or more."),
        ("see {}/acme.", "see <path>."),
    ],
)
def test_a_path_that_nobody_named_goes_in_any_form(tmp_path, line, posted):
    (tmp_path / "old (copy)/My Client").mkdir(parents=True)
    assert Redactor([])(line.replace("{}", str(tmp_path))) == posted


def test_a_script_keeps_its_settings_and_loses_the_machine(redact, monkeypatch):
    monkeypatch.setenv("SOC", "zx68a")
    script = Redactor([]).script("export SOC=zx68a\ntool --key k-12345678 /home/alice/sdk/a.json\n")
    assert script == "export SOC=zx68a\ntool --key <secret> <path>/a.json\n"


@pytest.mark.parametrize("line", ["opt --disable-pass Fuse2 pass=Fold3", f"cc -{'a_' * 200} x"])
def test_a_compilers_own_flags_are_no_secrets(line):
    assert Redactor([])(line) == line


def test_a_variables_path_goes_even_if_this_machine_has_no_such_folder(monkeypatch):
    monkeypatch.setenv("DATA", "/zqmount/zqclient")
    assert Redactor([])("reading /zqmount/zqclient/a.bin") == "reading <value>/a.bin"


def test_a_path_in_one_word_with_a_nodes_name_is_still_redacted():
    config = Config(cmd="tool {model} --split=/stem/Conv,/mnt/acme/plan.json")
    redact = redactor_for(config, [], names=["/stem/Conv"])
    assert redact("at /stem/Conv") == "at /stem/Conv"
    assert "acme" not in redact("cannot read /mnt/acme/plan.json")
