import fnmatch
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import click

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_FILES = ("fixed", "moving", "fixed_mask", "fixed_labels", "moving_labels", "fixed_points", "moving_points")


def load_cases(folder, patterns):
    listed = json.loads((folder / "cases.json").read_text("utf-8-sig"))
    chosen = [case for case in listed if any(fnmatch.fnmatch(case["name"], pattern) for pattern in patterns or ["*"])]
    if not chosen:
        raise click.UsageError("No case has such a name.")
    return [{key: folder / value if key in _FILES else value for key, value in case.items()} for case in chosen]


def run_register(case, output, *words, environment=None):
    """The exit status, seconds and peak gigabytes of a whole `mrfreg register` process. Needs Linux or macOS."""
    command = [sys.executable, "-m", "mrfreg", "register", case["fixed"], case["moving"], "-o", output]
    command += ["--preset", case.get("preset", "general"), *words]
    command += ["--fixed-mask", case["fixed_mask"]] if "fixed_mask" in case else []
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | (environment or {}))
    _, status, usage = os.wait4(process.pid, 0)
    peak_gb = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return os.waitstatus_to_exitcode(status), time.perf_counter() - began, peak_gb
