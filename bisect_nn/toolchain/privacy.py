"""What a toolchain's settings say about the user."""

import re
from collections.abc import Iterable
from pathlib import Path

from bisect_nn.failure.redact import Redactor
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.registry.options import split_words


def redactor_for(
    config: Config, folders: Iterable[str | Path], devices: Iterable[str] = (), names: Iterable[str] = ()
) -> Redactor:
    """It knows these folders and devices, and the paths and secrets of the user's command and options.

    `names` are those of the model, some of which look like paths.
    """
    typed = [*split_words(config.cmd or "", "--cmd"), *split_words(config.run_cmd or "", "--run-cmd")]
    typed += (f"{key}={value}" for key, value in config.options.items())
    typed += filter(None, (config.expect_file, config.sdk, config.container))
    paths = {name for name in names if name.startswith("/")}
    typed = ["".join(part for part in re.split("([=,])", word) if part not in paths) for word in typed]
    return Redactor(folders, [*config.devices, *devices], typed)
