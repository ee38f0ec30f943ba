"""Runs Python beside Slicer, through Slicer's own launcher."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from mrfreg.errors import InputError

MODULE_FOLDER = Path(__file__).parents[1]
_START_MS, _END_MS = 30_000, 1000
_NATIVE_CRASH = re.compile(r"^(?:Fatal Python error|Windows fatal exception): (.+)$", re.MULTILINE)
_EXCEPTION = re.compile(r"^Traceback \(most recent call last\):\n(?:\s.*\n)+(\S.*)$", re.MULTILINE)
_LAUNCHER_LOST_ITS_CHILD = "exit abnormally"


def start(code: str, arguments: Sequence[object]) -> Any:
    """A QProcess that runs `code`, which must exit when its standard input closes.

    `sys.executable` will not do: until Slicer has entered its start-up module, that is the application itself.
    """
    if not (program := shutil.which("PythonSlicer")):
        raise InputError(_("Slicer's own Python, PythonSlicer, was not found: start Slicer from its launcher."))
    process = qt.QProcess()
    process.start(program, ["-X", "utf8", "-X", "faulthandler", "-c", code, *map(str, arguments)])
    if not process.waitForStarted(_START_MS):
        raise InputError(
            _("Slicer's own Python could not be started: {errorstring}.").format(errorstring=process.errorString())
        )
    return process


def end(process: Any) -> None:
    """Closes the input first. That reaches the real Python, which killing the launcher would leave running."""
    process.closeWriteChannel()
    if process.state() != qt.QProcess.NotRunning and not process.waitForFinished(_END_MS):
        process.kill()
        process.waitForFinished(_END_MS)


def error_output(process: Any) -> str:
    return str(process.readAllStandardError().data().decode(errors="replace")).replace("\r\n", "\n")


def cause_of_death(process: Any, output: str) -> str:
    """Why a process ended unasked, from its error output, as the end of a sentence."""
    if crashes := _NATIVE_CRASH.findall(output):
        return f"it crashed ({crashes[0]})"
    if exceptions := _EXCEPTION.findall(output):
        return str(exceptions[-1]).rstrip(".")
    if process.exitStatus() == qt.QProcess.CrashExit or _LAUNCHER_LOST_ITS_CHILD in output:
        return "it was killed from outside, as the system does when memory runs out"
    last_line = output.strip().rpartition("\n")[2].rstrip(".")
    return f"exit status {process.exitCode()}" + (f", {last_line}" if last_line else "")
