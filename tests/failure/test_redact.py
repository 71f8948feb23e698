import socket

import pytest

from bisect_nn.failure.redact import Redactor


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
