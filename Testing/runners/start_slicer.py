"""Runs the module's self-test in desktop Slicer, under a virtual screen where there is `xvfb-run`.

python run.py slicer PATH_TO_SLICER                    the self-test, on synthetic data
python run.py slicer PATH_TO_SLICER --all [ARGUMENTS]  the module's pytest suite instead, which takes ten times as long

Slicer's settings are neither read nor changed. If numba and PyMaxflow are missing, they are installed in the module's
private folder, as on a first Apply.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_S = 3600


def launcher(path: Path) -> Path:
    """`path` is the launcher, its folder, or a Mac's application bundle."""
    for candidate in (path, path / "Slicer", path / "Slicer.exe", path / "Contents" / "MacOS" / "Slicer"):
        if candidate.is_file():
            return candidate.resolve()
    sys.exit(f"There is no Slicer at {path}.")


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[2:3] not in ([], ["--all"]):
        sys.exit(__doc__)
    screen = (
        ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1500x1000x24"] if shutil.which("xvfb-run") else []
    )
    options = ["--testing", "--no-splash", "--additional-module-paths", ROOT / "MRFRegistration"]
    script = ["--python-script", Path(__file__).with_name("inside_slicer.py")]
    with tempfile.TemporaryDirectory() as folder:
        # On Windows Slicer prints nothing to a console, so the result comes back in a file.
        report = Path(folder) / "report.txt"
        task = {"root": str(ROOT), "report": str(report), "pytest": sys.argv[3:] if sys.argv[2:] else None}
        done = subprocess.run(
            [*screen, launcher(Path(sys.argv[1])), *options, *script],
            env=os.environ | {"MRFREGISTRATION_TEST": json.dumps(task)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=TIMEOUT_S,
        )
        text = report.read_text("utf-8") if report.exists() else ""
    print(text, end="")
    if text.endswith("PASSED\n") and done.returncode == 0:
        return 0
    print(f"Slicer ended with status {done.returncode}, and printed:\n{done.stdout.decode(errors='replace')[-4000:]}")
    return 1


if __name__ == "__main__":
    sys.exit(main())
