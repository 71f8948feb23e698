"""A strict stand-in for the docker command. `lay_out` installs this file as that program.

A container is a process group that a daemon owns, so it outlives a killed client, as a real one does. It sees
only the image's environment and --env, and it is refused any host path that was not mounted.
"""

import argparse
import csv
import json
import os
import pty
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

IMAGE, IMAGE_ID = "vendor/tools:1", "sha256:" + "5e" * 32


class Engine:
    """The daemon's state, for tests to read."""

    def __init__(self, folder, image_env, image_folders):
        self.env = {"NNBISECT_CONTAINER_ENGINE": str(folder / "docker")}
        self.image_env, self.image_folders = image_env, [*map(str, image_folders), "/bin", "/usr"]
        self.rootless, self.running = False, True
        self.runs, self.containers = [], {}

    def serve(self, argv, send):
        if not self.running:
            return send("Cannot connect to the Docker daemon. Is the docker daemon running?\n", 2) or 1
        if argv == ["info"]:
            return send("Security Options:\n  seccomp\n" + "  rootless\n" * self.rootless) or 0
        if argv[:-1] == ["image", "inspect", "--format", "{{.Id}}"]:
            return send(IMAGE_ID + "\n") or 0 if argv[-1] == IMAGE else send("No such image\n", 2) or 1
        if argv[:-1] == ["rm", "--force"]:
            self.remove(argv[-1])
            return 0
        try:
            return self._run(_parse_run(argv), send)
        except ValueError as error:
            return send(f"docker: Error response from daemon: {error}\n", 2) or 125

    def remove(self, name):
        if process := self.containers.pop(name, None):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _run(self, run, send):
        env = {**self.image_env, **dict(entry.split("=", 1) for entry in run.env)}
        self._check(run, env)
        self.runs.append(run)
        ours, theirs = pty.openpty() if run.tty else os.pipe()
        try:
            process = self.containers[run.name] = subprocess.Popen(
                run.command,
                cwd=run.workdir,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                start_new_session=True,
            )
        except FileNotFoundError:
            os.close(ours)
            return send(f"exec {run.command[0]} failed: No such file or directory\n") or 127
        finally:
            os.close(theirs)
        with open(ours, "rb", buffering=0) as output, suppress(OSError):
            while data := output.read(1 << 16):
                send(data.decode(errors="replace"))
        status = process.wait()
        if run.rm:
            self.remove(run.name)
        return 128 - status if status < 0 else status

    def _check(self, run, env):
        if run.image not in (IMAGE, IMAGE_ID) or run.name in self.containers:
            raise ValueError("no such image, or the name is in use")
        targets = [mount["target"] for mount in run.mount]
        if len(set(targets)) < len(targets) or "/" in targets:
            raise ValueError("duplicate or invalid mount point")
        for mount in run.mount:
            if (
                mount["type"] != "bind"
                or mount["source"] != mount["target"]
                or not os.path.isdir(mount["source"])
            ):
                raise ValueError(f"invalid mount config {mount}")
        if not any(mount["target"] == run.workdir and "readonly" not in mount for mount in run.mount):
            raise ValueError("the working directory is not writable")
        for path in [*run.command, *env.get("PYTHONPATH", "").split(":"), env.get("TMPDIR", "")]:
            if path.startswith("/") and not any(map(Path(path).is_relative_to, targets + self.image_folders)):
                raise ValueError(f"{path} does not exist in the container")


class _Parser(argparse.ArgumentParser):
    def error(self, message):
        raise ValueError(message)


def _parse_run(argv):
    def mount(text):
        return dict(field.partition("=")[::2] for field in next(csv.reader([text])))

    parser = _Parser(allow_abbrev=False)
    for flag in ("--rm", "--tty", "--init"):
        parser.add_argument(flag, action="store_true")
    for flag in ("--name", "--workdir", "--user", "--ulimit", "--shm-size"):
        parser.add_argument(flag)
    parser.add_argument("--pull", choices=["never"], required=True)
    parser.add_argument("--memory", type=int)
    parser.add_argument("--memory-swap", type=int)
    parser.add_argument("--mount", action="append", type=mount, default=[])
    parser.add_argument("--env", action="append", default=[])
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    if argv[:1] != ["run"]:
        raise ValueError(f"unknown command {argv}")
    return parser.parse_args(argv[1:])


@contextmanager
def lay_out(folder, image_env, image_folders=()):
    """An engine with the one image IMAGE, which has this environment and these host folders as its own."""
    folder.mkdir()
    engine = Engine(folder, image_env, image_folders)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            def send(text, stream=1, status=None):
                # The client may be dead, which does not stop a container.
                with suppress(OSError):
                    self.wfile.write(json.dumps([text, stream, status]).encode() + b"\n")

            send("", status=engine.serve(json.loads(self.rfile.readline()), send))

    # An abstract name, as a test's folder can be too long for a socket's path.
    address = f"nnbisect-engine-{os.getpid()}-{id(engine)}"
    program = folder / "docker"
    program.write_text(f"#!/bin/sh\nexec '{sys.executable}' -I -S '{__file__}' {address} \"$@\"\n")
    program.chmod(0o755)
    with socketserver.ThreadingUnixStreamServer("\0" + address, Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield engine
        finally:
            server.shutdown()
            for name in list(engine.containers):
                engine.remove(name)


def _client(address, *argv):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect("\0" + address)
        link.sendall(json.dumps(argv).encode() + b"\n")
        for line in link.makefile():
            text, stream, status = json.loads(line)
            os.write(stream, text.encode())
    return status


if __name__ == "__main__":
    sys.exit(_client(*sys.argv[1:]))
