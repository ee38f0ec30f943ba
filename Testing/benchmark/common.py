import fnmatch
import json
import os
import subprocess
import sys
from pathlib import Path

import click

FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)
_FILES = ("fixed", "moving", "fixed_mask", "fixed_labels", "moving_labels", "fixed_points", "moving_points")
# A process inherits its parent's peak memory, so each run is started from a small one.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print([status, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss])
"""


def load_cases(folder, patterns):
    listed = json.loads((folder / "cases.json").read_text("utf-8-sig"))
    chosen = [case for case in listed if any(fnmatch.fnmatch(case["name"], pattern) for pattern in patterns or ["*"])]
    if not chosen:
        raise click.UsageError("No case has such a name.")
    return [{key: folder / value if key in _FILES else value for key, value in case.items()} for case in chosen]


def run_register(case, output, *words, environment=None):
    command = ["register", case["fixed"], case["moving"], "-o", output]
    command += ["--preset", case.get("preset", "general"), *words]
    command += ["--fixed-mask", case["fixed_mask"]] if "fixed_mask" in case else []
    return run_command(*command, environment=environment)


def run_command(*words, environment=None):
    """The exit status, seconds and peak gigabytes of a whole `mrfreg` process. Needs Linux or macOS."""
    measured = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "mrfreg", *map(str, words)]
    done = subprocess.run(measured, stdout=subprocess.PIPE, env=os.environ | (environment or {}), check=True)
    status, seconds, peak = json.loads(done.stdout)
    return status, seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9
