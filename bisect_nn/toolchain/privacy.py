"""What a toolchain's settings say about the user."""

from collections.abc import Iterable
from pathlib import Path

from bisect_nn.failure.redact import Redactor
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.registry.options import split_words


def redactor_for(config: Config, folders: Iterable[str | Path], devices: Iterable[str] = ()) -> Redactor:
    """It knows these folders and devices, and the paths and secrets of the user's command and options."""
    typed = [*split_words(config.cmd or "", "--cmd"), *split_words(config.run_cmd or "", "--run-cmd")]
    typed += (f"{key}={value}" for key, value in config.options.items())
    typed += filter(None, (config.expect_file, config.sdk, config.container))
    return Redactor(folders, [*config.devices, *devices], typed)
