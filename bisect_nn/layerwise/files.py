"""Write the widened model or its options to the output folder."""

import shlex
from collections.abc import Collection
from pathlib import Path

from bisect_nn.bundle.folder import OutputFolder
from bisect_nn.graph.candidate import Candidate
from bisect_nn.layerwise.wideners import Widen
from bisect_nn.toolchain.files import MODEL

WIDENED, _OPTIONS = "widened", "options.txt"


def write_widened(
    folder: OutputFolder, widen: Widen, wide: Collection[int], form: Candidate
) -> tuple[dict[str, str], Path | None, Path | None]:
    """The options, the file that lists them if there are any, and the model if that is what changed."""
    place = folder.path / WIDENED
    with folder.replacing(WIDENED) as staging:
        staging.mkdir()
        widened = widen(wide, form, staging)
        assert widened is not None
        moved = str(staging.absolute()), str(place.absolute())
        options = {key: value.replace(*moved) for key, value in widened.options.items()}
        if not options:
            widened.model.save(staging / MODEL)
            return {}, None, place / MODEL
        flags = (f"--option {shlex.quote(f'{key}={value}')}\n" for key, value in options.items())
        (staging / _OPTIONS).write_text("".join(flags), encoding="utf-8")
    return options, place / _OPTIONS, None
