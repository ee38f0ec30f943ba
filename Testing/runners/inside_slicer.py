"""The script that `start_slicer.py` has Slicer run."""

import contextlib
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

import qt
import slicer


def self_test():
    import desktop
    from MRFRegistration import MRFRegistrationTest

    case, application = MRFRegistrationTest(), desktop.Application(None)
    case.delayDisplay = print
    slicer.util.selectModule("MRFRegistration")
    case.runTest()
    problems = application.close()
    print(*problems or ["The error log is empty."], sep="\n")
    return not problems


def whole_suite(root, arguments):
    """pytest goes into a folder of the clone. The tests import the engine, and so need its private packages too."""
    from MRFRegistrationLib import dependencies

    tools = root / ".venv" / "slicer"
    if not tools.exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", tools, "pytest"], check=True)
    sys.path += [str(tools), str(dependencies.folder())]
    import pytest

    os.chdir(root)
    return pytest.main(["--capture=sys", "-p", "no:faulthandler", *(arguments or ["Testing/slicer_module"])]) == 0


def main():
    task, has_passed = json.loads(os.environ["MRFREGISTRATION_TEST"]), False
    sys.path.append(str(Path(task["root"]) / "Testing"))
    with open(task["report"], "w", buffering=1, encoding="utf-8") as report, contextlib.redirect_stdout(report):
        print(f"Slicer {slicer.app.applicationVersion}, Qt {qt.qVersion()}, Python {sys.version.split()[0]}")
        try:
            from MRFRegistrationLib import scripting

            scripting.install()  # in testing mode, Slicer answers no to the question that a first Apply asks
            has_passed = self_test() if task["pytest"] is None else whole_suite(Path(task["root"]), task["pytest"])
        except Exception:
            print(traceback.format_exc())
        print("PASSED" if has_passed else "FAILED")


main()
