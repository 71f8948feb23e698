"""A backend as the toolchain: its driver script runs in the sandbox, and answers a request with events."""

import json
import os
import shlex
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx import ValueInfoProto

from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.failure.events import Event, SetupError, parse_events
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.ir.types import dtype_name, dtype_of, innermost, kind_of, static_shape
from bisect_nn.graph.ir.values import Sample, Value, write_npz
from bisect_nn.text.progress import Notify, ignore
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.files import EVENTS, INPUTS, MODEL, REQUEST
from bisect_nn.toolchain.kinds.driverkit_identity import driverkit_identity
from bisect_nn.toolchain.kinds.fingerprint import Reach, digest
from bisect_nn.toolchain.kinds.installation import python_of_folder
from bisect_nn.toolchain.kinds.packing import Packed, ScriptWriter
from bisect_nn.toolchain.kinds.sandboxed import SandboxedToolchain
from bisect_nn.toolchain.registry.lookup import find_backend
from bisect_nn.toolchain.registry.manifest import SHARED
from bisect_nn.toolchain.registry.options import (
    Resolver,
    anchored,
    checked_options,
    misspelt_options,
    split_words,
)

_MAX_EVENT_BYTES = 16 << 20
# Only inside a container is its PYTHONPATH known, since the image or its entrypoint may set it.
_LAUNCHER = (
    "import os, sys; "
    "os.environ['PYTHONPATH'] = ':'.join(filter(None, [sys.argv[1], os.environ.get('PYTHONPATH')])); "
    "os.execv(sys.executable, [sys.executable] + sys.argv[2:])"
)


class BackendToolchain(SandboxedToolchain):
    reports_version = True

    def __init__(self, config: Config, notify: Notify = ignore) -> None:
        self.backend = backend = find_backend(str(config.backend or "ort"), Path(config.base))
        for flag, given, allowed in (
            ("--device", config.devices, backend.devices),
            ("--run-cmd", config.run_cmd, backend.run_cmd),
            ("--sdk", config.sdk, backend.sdk_variables),
        ):
            if given and not allowed:
                raise InputError(f"the {backend.name} backend does not take {flag}.")
        if backend.default_device and not (config.devices or config.stop_after or config.run_cmd):
            config = replace(config, devices=[backend.default_device])
        super().__init__(config, notify)
        self.name, self.rules, self.built_in = backend.name, backend.rules, backend.built_in
        self.static_shapes, self.environment = backend.static_shapes, backend.environment
        self.forks = backend.warm and config.warm and not (config.container or config.devices)
        self.needs_sdk = bool(backend.sdk_variables)
        self.returns_outputs = not (config.stop_after or config.run_cmd)
        self.option_specs, self.options = backend.options, checked_options(backend, config)
        chosen = (spec.precisions.get(self.options.get(key, "")) for key, spec in backend.options.items())
        self.precision = config.precision or next(filter(None, chosen), backend.precision)
        for warning in misspelt_options(backend, config):
            notify(warning)
        words = split_words(config.run_cmd, "--run-cmd") if config.run_cmd else []
        self.run_cmd = [anchored(word, config) for word in words] or None
        self.python = self._interpreter()
        if config.sdk and not config.container and not os.path.isdir(config.path(config.sdk)):
            raise ToolchainError(f"the SDK folder {config.sdk} does not exist.")

    def _interpreter(self) -> str:
        given = self.config.python
        if given is None:
            return "python3" if self.config.container else sys.executable
        return self._program(python_of_folder(given, self.config), "--python")

    def request(self, candidate: Candidate | None, folder: Path) -> dict[str, Any]:
        """With no candidate, a request only to find the toolchain."""
        request: dict[str, Any] = {
            "format": 1,  # For users' own drivers. Ours come with the nnbisect that calls them.
            "backend": self.name,
            "settings": self.backend.settings,
            "stop_after": self.config.stop_after,
            "run_cmd": self.run_cmd,
        }
        if candidate is None:
            specs = self.backend.options
            plain = {
                key: anchored(value, self.config)
                for key, value in self.options.items()
                if key not in specs or specs[key].type == "text"
            }
            return {**request, "locate_only": True, "options": plain}
        return {
            **request,
            "options": Resolver(candidate, self.config, folder).resolve(self.backend.options, self.options),
            "node_count": candidate.node_count,
            "inputs": _described(candidate.index.inputs.values(), candidate.samples[0]),
            "outputs": _described(candidate.proto.graph.output, {}),
            "calibration": [f"calibration{number}.npz" for number in range(1, len(candidate.samples))],
            "repeat": self.config.inferences,
        }

    def write_files(self, candidate: Candidate | None, folder: Path, timeout: float) -> None:
        request = self.request(candidate, folder)
        (folder / REQUEST).write_text(json.dumps({**request, "timeout": timeout}, indent=1))
        if candidate:
            candidate.save(folder / MODEL)
            for name, sample in zip([INPUTS, *request["calibration"]], candidate.samples, strict=True):
                write_npz(sample, folder / name)

    def argv(self, folder: Path) -> list[str]:
        launcher = ["-S", "-c", _LAUNCHER, str(SHARED)] if self.config.container else []
        return [self.python, *launcher, str(self.backend.folder / self.backend.driver), REQUEST]

    def variables(self) -> dict[str, str]:
        variables = {**super().variables(), **self.environment}
        if not self.config.container:
            inherited = filter(None, os.environ.get("PYTHONPATH", "").split(":"))
            variables["PYTHONPATH"] = os.pathsep.join([str(SHARED), *map(self.config.path, inherited)])
        if self.config.sdk:
            variables.update(dict.fromkeys(self.backend.sdk_variables, self.config.path(self.config.sdk)))
        return variables

    def mounts(self) -> list[Path]:
        return [SHARED, self.backend.folder, *([Path(self.config.base)] if self.run_cmd else [])]

    def read_events(self, folder: Path, status: int) -> list[Event]:
        try:
            with (folder / EVENTS).open("rb") as file:
                lines = file.read(_MAX_EVENT_BYTES).splitlines()
        except OSError:
            return []
        return [self._with_advice(event) for event in parse_events(map(_parsed, lines))]

    def _with_advice(self, event: Event) -> Event:
        if (
            isinstance(event, SetupError)
            and event.missing
            and self.backend.install
            and not self.config.container
        ):
            advice = "With --install, nnbisect makes an environment for it and keeps it."
            return replace(event, message=f"{event.message} {advice}")
        return event

    def fingerprint(self) -> str:
        words = [word for value in self.options.values() for word in value.replace("=", " ").split()]
        named = [
            path for word in (*words, *(self.run_cmd or ())) if os.path.isfile(path := self.config.path(word))
        ]
        env = {**os.environ, **self.variables()}
        reach = Reach(env)
        reach.add_files(map(Path, (self.python, *named)))
        facts = self.name, sorted(self.options.items()), self.run_cmd
        files = {*reach.files, *self.backend.own_files().values()}
        kit = driverkit_identity(with_devices=self.backend.devices)
        return digest(facts, files, env, {*self.backend.sdk_variables, *reach.variables}, kit)

    def pack(self, bundle: Path, script: ScriptWriter) -> Packed:
        backend, withheld = self.backend, self.backend.withheld()
        command = f'{script.python()} "$here"/driver/{shlex.quote(backend.driver)} {REQUEST}'
        if self.config.devices:
            script.need_device()
        request = json.loads((bundle / REQUEST).read_text())
        request.update(script.portable({key: request[key] for key in ("options", "run_cmd")}))
        (bundle / REQUEST).write_text(json.dumps(request, indent=1))
        given = [request["options"][key] for key in self.config.options]
        return Packed(
            command,
            {name: value for name, value in self.variables().items() if name not in backend.sdk_variables},
            typed=[
                w
                for one in (*given, request["run_cmd"] or [])
                for w in ([one] if isinstance(one, str) else one)
            ],
            sdk_variables=backend.sdk_variables,
            options=request["options"],
            files={source: f"driver/{place}" for place, source in backend.files().items()},
            exits_3_on_bad_setup=True,
            data=[f"driver/{place}" for place in sorted(backend.data_files().keys() - set(withheld))],
            withheld=[f"driver/{place}" for place in withheld],
        )

    def config_for(self, backend: str) -> Config:
        """A backend of the same manifest, such as snpe-cpu beside snpe-gpu, gets the same setup."""
        config, other = self.config, find_backend(backend, Path(self.config.base))
        if other.folder != self.backend.folder:
            return super().config_for(backend)
        return replace(
            config,
            backend=backend,
            options={
                k: v for k, v in config.options.items() if k in other.options or k not in self.option_specs
            },
            devices=config.devices if other.devices else (),
            run_cmd=None,  # The user's program chooses its own runtime.
            match=None,
            precision=None,
            expect_file=None,
        )


def _parsed(line: bytes) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None  # A crash cut the line off.


def _described(values: Iterable[ValueInfoProto], sample: Sample) -> list[dict[str, Any]]:
    return [
        {
            "name": value.name,
            "dtype": dtype_name(dtype_of(value.type)),
            "onnx_type": innermost(value.type).tensor_type.elem_type,
            "shape": real.shape
            if isinstance(real := sample.get(value.name), Value)
            else static_shape(value.type),
            "kind": kind_of(value.type) or "tensor",
        }
        for value in values
    ]
