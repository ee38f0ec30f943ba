"""Sets up .venv on first use, then runs the demo, the tests, the checks or the benchmark. Needs only Python.

python run.py demo | test | check | benchmark | wine  [arguments]
python run.py slicer PATH_TO_SLICER
"""

import compileall
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "demo": ("", [["mrfreg", "demo"]]),
    "test": ("[test]", [["pytest", "--numprocesses", "auto", "--maxprocesses", "4"]]),
    "check": ("[test]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
    "benchmark": ("[benchmark]", [["python", str(ROOT / "Testing" / "benchmark")]]),
}
RUNNERS = {"slicer": "start_slicer.py", "wine": "wine.py"}
"""These run tests in another Python, and so need nothing installed in this one."""


def set_up(extra: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + extra.encode()).hexdigest()
    done = ENVIRONMENT / f"installed-{wanted[:16]}"
    if not done.exists():
        print("Installing into .venv, which takes a minute or two.", flush=True)
        if Path(sys.prefix).resolve() != ENVIRONMENT:  # once activated, its running Python cannot be replaced
            venv.create(ENVIRONMENT, with_pip=True)
        install = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        if subprocess.run([*install, "--editable", f".{extra}"], cwd=ROOT).returncode:
            sys.exit("The installation failed; pip's reason is above.")
        compileall.compile_dir(ROOT / "MRFRegistration" / "mrfreg", quiet=1)  # pip leaves that out for --editable
        done.touch()


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS | RUNNERS:
        sys.exit(__doc__)
    if sys.version_info[:2] not in ((3, 11), (3, 12), (3, 13)):
        sys.exit("Run this with Python 3.11, 3.12 or 3.13.")
    if runner := RUNNERS.get(sys.argv[1]):
        return subprocess.run([sys.executable, ROOT / "Testing" / "runners" / runner, *sys.argv[2:]]).returncode
    extra, commands = TASKS[sys.argv[1]]
    set_up(extra)
    for program, *arguments in commands:
        command = [str(PROGRAMS / program), *arguments, *sys.argv[2:]]
        if status := subprocess.run(command, cwd=ROOT if extra == "[test]" else None).returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
