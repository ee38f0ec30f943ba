"""Runs the command line as a separate process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {"PYTHONPATH": str(ROOT / "MRFRegistration")}
KILL = signal.SIGTERM if os.name == "nt" else signal.SIGKILL
TIMEOUT_S = 600
"""Only so that a broken test cannot hang."""


def python(code, *words, cwd=None, environment=None):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, words)],
        input="",
        capture_output=True,
        encoding="utf-8",
        env=os.environ | ENVIRONMENT | (environment or {}),
        cwd=cwd,
        timeout=TIMEOUT_S,
    )


def mrfreg(*words, cwd=None, before=""):
    return python(f"{before}\nfrom mrfreg.cli import main; main()", *words, cwd=cwd)
