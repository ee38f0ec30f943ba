"""Runs the engine's tests on Windows Python under Wine. Needs `wine` and `micromamba`, on x86-64 Linux.

python run.py wine [pytest's arguments]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYTHON_VERSION = "3.12"
FOLDER = ROOT / ".venv" / "wine"
ENVIRONMENT = os.environ | {
    "WINEPREFIX": str(FOLDER / "prefix"),
    "WINEDEBUG": "-all",
    # Microsoft's own C and C++ libraries, which come with Python; no .NET, browser or debugger.
    "WINEDLLOVERRIDES": "ucrtbase,msvcp140=n,b;mscoree=;mshtml=;winedbg.exe=d",
    "LANG": "C.UTF-8",
    "LC_ALL": "C.UTF-8",
}


def set_up() -> None:
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    done = FOLDER / f"installed-{hashlib.sha256(project.encode()).hexdigest()[:16]}"
    if done.exists():
        return
    print("Installing Windows Python into .venv/wine.", flush=True)
    shutil.rmtree(FOLDER, ignore_errors=True)
    python = FOLDER / "python"
    create = ["micromamba", "create", "--yes", "--quiet", "--platform", "win-64", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", python, f"python={PYTHON_VERSION}"], check=True)
    (python / "DLLs" / "_wmi.pyd").unlink()  # it makes a call that Wine 8 lacks
    # pip judges the requirements of "Windows only" by the system it runs on, so colorama has to be named.
    packages = [*tomllib.loads(project)["project"]["dependencies"], "distributed", "pytest", "colorama"]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:"]
    install += ["--platform", "win_amd64", "--python-version", PYTHON_VERSION]
    subprocess.run([*install, "--target", python / "Lib" / "site-packages", *packages], check=True)
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=ENVIRONMENT, check=True, capture_output=True)
    done.touch()


def main() -> int:
    if missing := [program for program in ("wine", "micromamba") if not shutil.which(program)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    set_up()
    command = ["wine", FOLDER / "python" / "python.exe", "-m", "pytest", *(sys.argv[1:] or ["Testing/engine"])]
    # Windows Python starts only if its standard streams are pipes or a terminal.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, **pipes) as tests:
        while output := tests.stdout.read1():
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main())
