"""Installs what the engine needs into a private folder that only the worker sees, leaving Slicer's packages alone."""

import platform
import shutil
import sys
import uuid
from collections.abc import Callable
from functools import lru_cache
from importlib import metadata
from pathlib import Path

import numpy as np
import qt
import slicer
from packaging.requirements import Requirement
from slicer.i18n import tr as _

from MRFRegistrationLib import launcher

CONSENT = _(
    "Registration needs the Python packages numba, h5py, contourpy, pynrrd (BSD or MIT "
    "licence) and PyMaxflow (GNU GPL), about 350 MB. They go in a folder of their own and do "
    "not change Slicer.\n\nInstall them now?"
)
TESTED = ("numba>=0.62.1,<0.69", "PyMaxflow>=1.3.2,<2", "contourpy>=1.3", "h5py>=3.11", "pynrrd>=1.1")
"""The same ranges as in pyproject.toml."""
_PIP = (
    "import runpy, sys, tempfile; sys.path.insert(0, sys.argv.pop(1)); tempfile.tempdir = sys.argv.pop(1); "
    "from mrfreg.runtime import process; process.exit_when_input_closes(); runpy.run_module('pip', run_name='__main__')"
)


def home() -> Path:
    return Path(slicer.app.slicerUserSettingsFilePath).parent / "MRFRegistration"


def folder() -> Path:
    return home() / f"python{sys.version_info.major}.{sys.version_info.minor}-numpy{np.__version__}"


def are_present() -> bool:
    """Whether the worker would find tested versions. Another extension may have put any version into Slicer."""
    return _are_in((str(folder()), *sys.path), folder().stat().st_mtime_ns if folder().is_dir() else None)


@lru_cache(maxsize=1)
def _are_in(search_path: tuple[str, ...], installed_at: int | None) -> bool:
    for requirement in map(Requirement, TESTED):
        first = next(iter(metadata.distributions(name=requirement.name, path=list(search_path))), None)
        if first is None or first.version not in requirement.specifier:
            return False
    return True


def requirements(
    system: str = sys.platform, machine: str = platform.machine(), numpy: str = np.__version__
) -> list[str]:
    """Slicer's scipy is built for its numpy, so that is kept, except where no numba wheel exists for it."""
    has_no_wheel = (system, machine) == ("darwin", "x86_64") and np.lib.NumpyVersion(numpy) >= "2.4.0"
    return [*TESTED, "numpy<2.4" if has_no_wheel else f"numpy=={numpy}"]


class Installation:
    """Runs pip without blocking, from the package index or from a folder of `wheels`. The folder appears only whole."""

    def __init__(self, wheels: str | None = None, finished: Callable[[], None] = lambda: None) -> None:
        self.problem: str | None = None
        self._finished, self._partial = finished, folder().with_name(f"partial-{uuid.uuid4().hex[:8]}")
        self._partial.mkdir(parents=True)  # pip's scratch files go here too, so that cancelling leaves none
        source = ["--no-index", "--find-links", wheels] if wheels else []
        options = ["--only-binary", ":all:", "--disable-pip-version-check", "--target", self._partial / "packages"]
        pip = ["install", *options, *source, *requirements()]
        self._process = launcher.start(_PIP, [launcher.MODULE_FOLDER, self._partial, *pip])
        self._process.connect("finished(int,QProcess::ExitStatus)", self._conclude)

    @property
    def is_running(self) -> bool:
        return bool(self._process.state() != qt.QProcess.NotRunning)

    def wait(self) -> None:
        self._process.waitForFinished(-1)

    def abandon(self) -> None:
        self._finished = lambda: None
        launcher.end(self._process)

    def _conclude(self, code: int, status: int) -> None:
        lines = launcher.error_output(self._process).strip().splitlines()
        if code == 0 and status == qt.QProcess.NormalExit:
            try:
                shutil.rmtree(folder(), ignore_errors=True)  # versions that are no longer the tested ones
                (self._partial / "packages").replace(folder())
            except OSError as error:  # on Windows, while a virus scanner holds the new files
                lines.append(_("{strerror}; try again.").format(strerror=error.strerror))
        shutil.rmtree(self._partial, ignore_errors=True)
        if not are_present():
            self.problem = _("The packages could not be installed. {cause}").format(cause=lines[-1] if lines else "")
        self._finished()
