"""Runs the command line as a separate process."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {"PYTHONPATH": str(ROOT / "MRFRegistration"), "PYTHONIOENCODING": "utf-8"}


def mrfreg(*words, cwd=None, before=""):
    command = [sys.executable, "-c", f"{before}\nfrom mrfreg.cli import main; main()", *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | ENVIRONMENT, cwd=cwd)
