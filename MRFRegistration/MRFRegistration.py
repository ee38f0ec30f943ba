"""The Slicer module. Its work is done by MRFRegistrationLib and, in a worker process, by the engine mrfreg.

Those are imported only when they are used. So Slicer starts faster, and one that is too old for them can still load
this file, which keeps to Python 3.9, and say so.
"""

from __future__ import annotations

import sys
import unittest
import weakref
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

if TYPE_CHECKING:
    from mrfreg.config.presets import PresetSource
    from MRFRegistrationLib.nodes.space import Node
    from MRFRegistrationLib.panel import Panel
    from MRFRegistrationLib.scripting import Registered

OLDEST_SLICER = (5, 10)


def version_problem() -> str | None:
    running = slicer.app.majorVersion, slicer.app.minorVersion
    if running >= OLDEST_SLICER:
        return None
    return "MRF Registration needs 3D Slicer {}.{} or later, and this is {}.{}.".format(*OLDEST_SLICER, *running)


def manual_address() -> str:
    """The manual is beside the module's folder in a clone, and among its resources once it is packaged."""
    folder = Path(__file__).resolve().parent
    pages = folder.parent / "docs" / "jobs.md", folder / "Resources" / "docs" / "jobs.md"
    return next(filter(Path.exists, pages), pages[0]).as_uri()


class MRFRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("MRF Registration")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        parent.contributors = ["The MRFRegistration authors"]
        parent.helpText = _(
            "Aligns a moving CT or MR volume to a fixed one. Choose the two and press Apply, then check, correct and "
            'export the result. The <a href="{manual}">manual</a> has a recipe for each job. This is research '
            "software, not a medical device."
        ).format(manual=manual_address())
        parent.acknowledgementText = _(
            "The method follows B. Glocker, <i>Random Fields for Image Registration</i> (thesis, 2011), and "
            "B. Glocker, N. Komodakis, G. Tziritas, N. Navab and N. Paragios, "
            '<a href="https://doi.org/10.1016/j.media.2008.03.006">Dense image registration through MRFs and efficient '
            "linear programming</a> (2008). Groups follow M. Storer, M. Urschler and H. Bischof, "
            "<i>Intensity-Based Congealing for Unsupervised Joint Image Alignment</i> (2010)."
        )


class MRFRegistrationWidget(ScriptedLoadableModuleWidget):
    panel: Panel | None = None

    def setup(self) -> None:
        super().setup()
        if problem := version_problem():
            self.layout.addWidget(qt.QLabel(problem))
            self.layout.addStretch()
            return
        from MRFRegistrationLib.panel import Panel

        self.logic = MRFRegistrationLogic()
        form = slicer.util.loadUI(self.resourcePath("UI/MRFRegistration.ui"))
        self.layout.addWidget(form)
        self.panel = Panel(form, self.logic.worker, self.logic.getParameterNode)

    def enter(self) -> None:
        if self.panel:
            self.panel.enter()

    def exit(self) -> None:
        if self.panel:
            self.panel.exit()

    def cleanup(self) -> None:
        if self.panel:
            self.panel.cleanup()

    def onReload(self) -> None:
        """Slicer would read only this file again."""
        for name in [name for name in sys.modules if name.partition(".")[0] in ("MRFRegistrationLib", "mrfreg")]:
            del sys.modules[name]
        super().onReload()


class MRFRegistrationLogic(ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        super().__init__()
        if problem := version_problem():
            raise RuntimeError(problem)
        from MRFRegistrationLib.client import Worker

        self.worker = Worker()
        weakref.finalize(self, self.worker.close).atexit = False  # at exit, the worker sees its input close

    def register(
        self,
        fixedVolume: Node,
        movingVolume: Node,
        outputTransform: Node = None,
        outputDisplacementField: Node = None,
        outputVolume: Node = None,
        preset: PresetSource = "general",
        *,
        model: str | None = None,
        settings: Mapping[str, object] | None = None,
        fixedMask: Node = None,
        movingMask: Node = None,
        ignoreFixedMask: bool = False,
        ignoreMovingMask: bool = False,
        rigidRegions: Node = None,
        stiffnessMap: Node = None,
        layers: Node = None,
        initialTransform: Node = None,
        fixedPoints: Node = None,
        movingPoints: Node = None,
        fixedBox: Node = None,
        fixedStructures: Node = None,
        movingStructures: Node = None,
        outputGrid: str = "reference",
        prior: str | PathLike[str] = "",
    ) -> Registered:
        """Blocks until done. The transform node is created if none is given; the other outputs are optional."""
        from mrfreg.config import presets
        from MRFRegistrationLib import scripting
        from MRFRegistrationLib.selection import ALL_PAIRED, Selection

        selection = Selection(
            fixedVolume, movingVolume, fixedMask or fixedBox, movingMask, fixed_mask_ignored=ignoreFixedMask,
            moving_mask_ignored=ignoreMovingMask, start=initialTransform, fixed_points=fixedPoints,
            moving_points=movingPoints, transform=outputTransform, field=outputDisplacementField, warped=outputVolume,
            grid=outputGrid, rigid=rigidRegions, stiffness_map=stiffnessMap, layers=layers, prior=str(prior),
            fixed_contours=fixedStructures, moving_contours=movingStructures,
            guiding=ALL_PAIRED if fixedStructures or movingStructures else "",
        )  # fmt: skip
        return scripting.register(self.worker, selection, presets.resolve(preset, settings, model))

    def installDependencies(self, wheelFolder: str | None = None) -> None:
        """Installs the packages without asking: from the package index, or from a folder of wheels."""
        from MRFRegistrationLib import scripting

        scripting.install(wheelFolder)


class MRFRegistrationTest(ScriptedLoadableModuleTest):
    """On a synthetic head. The panel's tests close the scene, so they are skipped unless it is empty."""

    def runTest(self) -> None:
        for test in (self.test_logic, self.test_panel, self.test_job, self.test_saved_scene):
            try:
                test()
            except unittest.SkipTest as reason:
                self.delayDisplay(f"Skipped {test.__name__}: {reason}")

    def test_logic(self) -> None:
        from MRFRegistrationLib import selftest

        self.delayDisplay(f"Passed the logic: {selftest.check_logic(MRFRegistrationLogic())}")

    def test_panel(self) -> None:
        from MRFRegistrationLib import selftest

        self.delayDisplay(f"Passed the panel: {selftest.check_panel()}")

    def test_job(self) -> None:
        from MRFRegistrationLib import selftest

        self.delayDisplay(f"Passed the job: {selftest.check_job()}")

    def test_saved_scene(self) -> None:
        from MRFRegistrationLib import selftest

        self.delayDisplay(f"Passed the saved scene: {selftest.check_saved_scene()}")
