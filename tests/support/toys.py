"""Toolchains for --cmd that start in milliseconds, and a look inside a bundle's zip."""

import io
import os
import subprocess
import zipfile

import bisect_nn
from scripts.samples.builder import Builder

SEGFAULT = "kill -SEGV $$"


def small_model():
    """Its one Tanh is what the toys dislike."""
    net = Builder("small")
    net.output(net.relu(net.node("Tanh", net.node("Neg", net.input("x", [1, 2])))), "y")
    return net.model()


def toy(folder, fault=SEGFAULT, first="", last=""):
    """A shell script that does `fault` when the model in its first argument has a Tanh."""
    path = folder / "toy.sh"
    path.write_text(f'#!/bin/sh\n{first}\nif grep -aq Tanh "$1"; then\n{fault}\nfi\n{last}\n')
    path.chmod(0o755)
    return path


def quick(model, output, **options):
    """A reduction that ends with the bundle."""
    plain = {"explain": False, "workaround": False, "backtrace": False}
    return bisect_nn.reduce(model, output=output, **{**plain, **options})


def members(archive):
    """Every name and every content in a zip, and in the zips within it."""
    found = {}
    with zipfile.ZipFile(archive) as opened:
        for name in opened.namelist():
            found[name] = name.encode() + b"\n" + (content := opened.read(name))
            if name.endswith(".npz"):
                found.update({f"{name}/{k}": v for k, v in members(io.BytesIO(content)).items()})
    return found


def holding(archive, mark):
    """The files of a bundle that have these bytes or this text."""
    mark = mark.encode() if isinstance(mark, str) else mark
    return [name for name, content in members(archive).items() if mark in content]


def run_script(archive, folder, **variables):
    """As a vendor would: unpacked elsewhere, from another folder, with nothing of nnbisect's environment."""
    unpacked = folder / "at the vendor's"
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(unpacked)
        for member in opened.infolist():
            (unpacked / member.filename).chmod(member.external_attr >> 16 & 0o777)
    env = {"PATH": "/usr/bin:/bin", **{name: os.fspath(value) for name, value in variables.items()}}
    argv = ["sh", "repro/repro.sh"]
    return subprocess.run(argv, cwd=unpacked, env=env, capture_output=True, errors="replace", timeout=120)
