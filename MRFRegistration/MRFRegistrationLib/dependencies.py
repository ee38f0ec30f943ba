"""Installs numba and PyMaxflow into a private folder that only the worker sees, leaving Slicer's packages alone."""

import importlib.util
import platform
import shutil
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import qt
import slicer

CONSENT = (
    "Registration needs the Python packages numba (BSD licence) and PyMaxflow (GNU GPL), about 300 MB. They go in a "
    "folder of their own and do not change Slicer.\n\nInstall them now?"
)


def home() -> Path:
    return Path(slicer.app.slicerUserSettingsFilePath).parent / "MRFRegistration"


def folder() -> Path:
    return home() / f"python{sys.version_info.major}.{sys.version_info.minor}-numpy{np.__version__}"


def are_present() -> bool:
    return folder().is_dir() or all(importlib.util.find_spec(name) for name in ("numba", "maxflow"))


def requirements(
    system: str = sys.platform, machine: str = platform.machine(), numpy: str = np.__version__
) -> list[str]:
    """Slicer's scipy is built for its numpy, so that is kept, except where no numba wheel exists for it."""
    has_no_wheel = (system, machine) == ("darwin", "x86_64") and np.lib.NumpyVersion(numpy) >= "2.4.0"
    return ["numba>=0.62.1", "PyMaxflow>=1.3.2", "numpy<2.4" if has_no_wheel else f"numpy=={numpy}"]


class Installation:
    """Runs pip without blocking, from the package index or from a folder of `wheels`. The folder appears only whole."""

    def __init__(self, wheels: str | None = None, finished: Callable[[], None] = lambda: None) -> None:
        self.problem: str | None = None
        self._finished, self._partial = finished, folder().with_name(f"partial-{uuid.uuid4().hex[:8]}")
        source = ["--no-index", "--find-links", wheels] if wheels else []
        options = ["--only-binary", ":all:", "--disable-pip-version-check", "--target", str(self._partial), *source]
        self._process = qt.QProcess()
        self._process.connect("finished(int,QProcess::ExitStatus)", self._conclude)
        self._process.start(sys.executable, ["-m", "pip", "install", *options, *requirements()])

    @property
    def is_running(self) -> bool:
        return bool(self._process.state() != qt.QProcess.NotRunning)

    def wait(self) -> None:
        self._process.waitForFinished(-1)

    def abandon(self) -> None:
        self._process.kill()
        self.wait()

    def _conclude(self, code: int, status: int) -> None:
        lines = self._process.readAllStandardError().data().decode(errors="replace").strip().splitlines()
        if code == 0 and status == qt.QProcess.NormalExit:
            try:
                self._partial.replace(folder())
            except OSError as error:  # on Windows, while a virus scanner holds the new files
                lines.append(f"{error.strerror}; try again.")
        shutil.rmtree(self._partial, ignore_errors=True)
        if not folder().is_dir():
            self.problem = f"The packages could not be installed. {lines[-1] if lines else ''}"
        self._finished()
