"""`--run-cmd` on the host: the user's program in place of the vendor's runner."""

import os
import re

from driverkit.job import Job
from driverkit.tools import run_tool


def run_own_program(job: Job, artifacts: str) -> None:
    """`artifacts` is the file or folder that the vendor's compiler wrote."""
    folder = os.path.dirname(job.model)
    paths = {
        "model": job.model,
        "artifacts": os.path.abspath(artifacts),
        "inputs": os.path.join(folder, "inputs.npz"),
        "outputs": os.path.join(folder, "outputs.npz"),
        "workdir": folder,
    }
    # One pass, so that braces in a path or in the user's own words stay as they are.
    placeholder = re.compile(r"\{(" + "|".join(paths) + r")\}")
    run_tool(job, [placeholder.sub(lambda found: paths[found.group(1)], word) for word in job.run_cmd or []])
