"""`nnbisect replay`: run a bundle's model under the settings that the bundle states."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from bisect_nn.bundle.read import Bundle, open_bundle
from bisect_nn.bundle.schema import Judging
from bisect_nn.errors import InputError, ToolchainError
from bisect_nn.failure import Kind, Outcome, Signature
from bisect_nn.failure.redact import Redactor
from bisect_nn.inputs import InputSpec
from bisect_nn.precision.formats import TOLERANCES
from bisect_nn.text.progress import Notify
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.registry.lookup import built_in_backends
from bisect_nn.toolchain.registry.manifest import Backend
from bisect_nn.toolchain.run_once import RunResult, run_once

# With no slash, dot or dollar in it, an option cannot name a library or a script to load.
_HARMLESS = re.compile(r"(?:[\w ,:=+'-]|(?<=\d)\.(?=\d))*")
_WORD = re.compile(r"\b[^\W\d]+\b")


def replay_bundle(path: Path, config: Config, trust: bool, notify: Notify) -> RunResult:
    """Run the bundle's model, as often as its rate needs. Settings in `config` override the bundle's."""
    with open_bundle(path) as bundle:
        spec = InputSpec(data=[bundle.inputs], calibration=bundle.calibration)
        # repro.sh runs the bundle's own model whatever it is given, so it cannot make a control run.
        scripted = trust and config.cmd is None and config.backend is None and bundle.backend == "cmd"
        # repro.sh repeats by itself.
        passes = 1 if scripted else bundle.passes_needed
        if passes > 1:
            notify(f"the bundle's failure is flaky, so its model must pass {passes} times")
        outcome, _ = run_once(
            bundle.model, spec, config_for(bundle, config, trust), notify, not scripted, passes
        )
    result = RunResult.of(outcome)
    if outcome.signature is None:
        return result
    if scripted:
        return replace(result, same_as_bundle=_same_through_script(outcome, bundle))
    return replace(result, same_as_bundle=_same_failure(outcome.signature, bundle, config))


def _same_failure(signature: Signature, bundle: Bundle, config: Config) -> bool:
    """Compare as the bundle's author would have: with what is private redacted, and the original's names masked.

    The bundle does not list those names. Any that hid a word of the message is in the evidence and not in
    the signature.
    """
    stored, redact = bundle.signature, Redactor([], config.devices)
    hidden = {*_WORD.findall(bundle.evidence)} - {*_WORD.findall(" ".join(stored.lines))}
    forms = (signature, signature.reworded(redact))
    return any(
        one.matches(stored, across_releases=True, names=names, same_model=True)
        for one in forms
        for names in ((), hidden)
    )


def _same_through_script(outcome: Outcome, bundle: Bundle) -> bool | None:
    """repro.sh passes a signal on, but turns most other failures into status 1, so only signals can be compared."""
    assert outcome.signature is not None
    if outcome.observation.status == ToolchainError.exit_status and outcome.kind in (
        Kind.EXIT,
        Kind.ASSERTION,
    ):
        raise ToolchainError(outcome.observation.log.strip().rpartition("\n")[2])
    signals = outcome.signature.signal, bundle.signature.signal
    return signals[0] == signals[1] if any(signals) else None


def config_for(bundle: Bundle, config: Config, trust: bool) -> Config:
    """Merge the bundle's settings into `config`. Without `trust`, nothing in the bundle is run or loaded."""
    judging = bundle.judging
    judged = replace(
        config,
        match=config.match or judging.match,
        expect_file=config.expect_file or config.produces or judging.expect_file,
        timeout=config.timeout or judging.timeout,
        memory=config.memory or judging.memory,
        ignore_child_deaths=config.ignore_child_deaths or judging.ignore_child_deaths,
    )
    if config.cmd is None and config.backend is None and bundle.backend == "cmd" and trust:
        script = shlex.quote(str(bundle.folder.absolute() / "repro.sh"))
        return replace(judged, cmd=f"sh {script} {{model}}", expect_file=None)
    if not (config.expect_file or config.produces) and "<path>" in (judging.expect_file or ""):
        raise InputError(
            f"the bundle expects a file in a folder of its author's ({judging.expect_file}). Say where yours is "
            "with --expect-file."
        )
    judged = _comparing(replace(judged, repeat=config.repeat or judging.repeat), judging)
    if config.cmd is not None:
        return replace(judged, produces=config.produces or (judging.produces and judged.expect_file))
    judged = replace(
        judged,
        stop_after=config.stop_after or judging.stop_after,
        # A share that suits a whole model would let a repro of a few nodes pass.
        require_offload=judging.require_offload or config.require_offload,
    )
    installed = built_in_backends().get(bundle.backend) if bundle.built_in else None
    if config.backend is not None and (installed is None or config.backend != bundle.backend):
        return judged
    if installed is None and not (trust and (bundle.folder / "driver").is_dir()):
        raise InputError(
            "this bundle was made with its author's own command or backend, which replay does not run unasked. "
            "Give yours with --cmd or --backend, or read repro.sh and then add --trust."
        )
    backend = bundle.backend if installed else f"{bundle.folder.absolute() / 'driver'}:{bundle.backend}"
    return replace(
        judged, backend=backend, options={**_options(bundle, installed, config, trust), **config.options}
    )


def _comparing(config: Config, judging: Judging) -> Config:
    """Compare as the bundle says, where `config` does not say otherwise."""
    if (tolerance := judging.tolerance) is None:
        return config
    stated: dict[str, Any] = {"precision": judging.precision}
    if (config.min_sqnr, config.min_cosine) == (None, None):
        stated.update(min_sqnr=tolerance.min_sqnr, min_cosine=tolerance.min_cosine)
        if tolerance.allow_strays:  # Only a precision's default tolerance allows them.
            stated["precision"] = next(
                (key for key, pair in TOLERANCES.items() if pair == tolerance[:2]), None
            )
        elif not tolerance.whole_outputs_only:
            stated.update(rtol=tolerance.rtol, atol=tolerance.atol)
    return replace(config, compare=True, **{k: v for k, v in stated.items() if getattr(config, k) is None})


def _options(bundle: Bundle, backend: Backend | None, config: Config, trust: bool) -> dict[str, str]:
    options = {}
    for key, value in bundle.options.items():
        spec = backend.options.get(key) if backend else None
        words = [str(word) for word in value] if isinstance(value, list) else [str(value)]
        if trust:
            words = [_located(word, bundle) for word in words]
        names = bool(spec and spec.type not in ("text", "flags", "file", "encodings"))
        text = ",".join(words) if names else shlex.join(words) if isinstance(value, list) else words[0]
        if not (
            trust
            or names
            or key in config.options
            or (spec and text == spec.default)
            or _HARMLESS.fullmatch(text)
        ):
            raise InputError(
                f"the bundle's option {key}={text!r} may name a file to load or run. Give your own with "
                f"--option {key}=..., or read it and add --trust."
            )
        if text:
            options[key] = text
    return options


def _located(word: str, bundle: Bundle) -> str:
    word = re.sub(
        r"\$\{(NNBISECT_(?:FILE|WORD)\d+)\}", lambda found: os.environ.get(found[1], found[0]), word
    )
    return re.sub(r"(?<![^=])option\d+\.?\w*$", lambda found: str(bundle.folder.absolute() / found[0]), word)
