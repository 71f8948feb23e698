"""The keys under which runs are stored.

Each is spelled out here from explicit data. Caches and stores of earlier releases are found by these very
texts, so renaming a class or a field elsewhere must not change them. A new option that can change a
verdict goes at the end of `_later_settings`, and only when it is set, so that other runs keep their keys.
"""

import hashlib

from bisect_nn.failure import Observation, Outcome
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds import Toolchain


def cache_scope(toolchain: Toolchain, failure: Outcome) -> str:
    """All that a stored run depends on, besides the candidate."""
    assert failure.signature is not None
    # The fingerprint covers the backend, --match is applied afresh, and a stored hang has its own timeout.
    # With --repeat, though, --match also decides at which start a run stops.
    config = toolchain.config
    match = config.match if config.inferences > 1 else None
    settings = _settings(config, backend=None, device_wait=0, match=match, timeout=None, base="")
    container = toolchain.container
    image = container and _record(
        "Container", engine=container.engine, image=container.image, flags=container.flags
    )
    signature = failure.signature.in_scheme_1()
    how = signature.stage, signature.signal, signature.code
    return _hashed(
        f"(({toolchain.fingerprint()!r}, {settings}, {failure.observation.version!r}), {image}, {how!r})"
    )


def measuring_scope(toolchain: Toolchain, first: Observation) -> str:
    """What the runs of `accuracy` depend on. The first run's numbers show a change that no file does."""
    settings = _settings(toolchain.config, backend=None, device_wait=0, timeout=None, base="")
    return _hashed(repr(("accuracy", toolchain.fingerprint(), settings, first.version, first.accuracy)))


def fixing_scope(toolchain: Toolchain, first: Outcome) -> str:
    """What the runs of `fix` depend on. The first run's result shows a change that no file does."""
    settings = _settings(toolchain.config, backend=None, device_wait=0, timeout=None, base="")
    result = first.signature.loose() if first.signature else ""
    return _hashed(repr(("fix", toolchain.fingerprint(), settings, first.observation.version, result)))


def variant_key(toolchain: Toolchain) -> str:
    """What tells a run with other options, or on another backend, from the main runs of the same scope."""
    config = toolchain.config
    facts = toolchain.fingerprint(), config.stop_after, config.compares, config.container
    return _hashed(repr((*facts, *_later_settings(config).items())))[:16]


def nightly_stamp(fingerprint: str, version: str, config: Config) -> str:
    """What the finished cells of an interrupted night depend on. Any device of a pool will do."""
    return _hashed(f"({fingerprint!r}, {version!r}, {_settings(config, devices=())})")


def config_key(config: Config) -> str:
    return _settings(config)


def _settings(config: Config, **instead: object) -> str:
    values = {
        "backend": config.backend,
        "cmd": config.cmd,
        "python": config.python,
        "options": config.options,
        "stop_after": config.stop_after,
        "devices": config.devices,
        "device_wait": config.device_wait,
        "run_cmd": config.run_cmd,
        "container": config.container,
        "sdk": config.sdk,
        "match": config.match,
        "expect_file": config.expect_file,
        "compare": config.compare,
        "rtol": config.rtol,
        "atol": config.atol,
        "timeout": config.timeout,
        "memory": config.memory,
        "base": config.base,
    }
    return _record("Config", **{**values, **_later_settings(config), **instead})


def _later_settings(config: Config) -> dict[str, object]:
    limits = config.min_sqnr, config.min_cosine
    settings = {
        "repeat": config.inferences > 1 and config.inferences,
        "cache_key": config.cache_key,
        "ignore_child_deaths": config.ignore_child_deaths,
        "require_offload": config.least_offload,
        "whole_outputs": limits != (None, None)
        and tuple(one if one is None else float(one) for one in limits),
        "precision": config.precision,
        "cold": not config.warm,
        "install": config.install,
        "produces": config.produces,
        "ask": bool(config.ask),
    }
    return {name: value for name, value in settings.items() if value}


def _record(title: str, **values: object) -> str:
    return f"{title}({', '.join(f'{key}={value!r}' for key, value in values.items())})"


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
