"""The Slicer module. Its work is done by MRFRegistrationLib and, in a worker process, by the engine mrfreg."""

import weakref
from collections.abc import Mapping
from os import PathLike
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from mrfreg import presets
from MRFRegistrationLib import scripting, selftest
from MRFRegistrationLib.client import Worker
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel import Panel
from MRFRegistrationLib.selection import Selection


class MRFRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "MRF Registration"
        parent.categories = ["Registration"]
        parent.contributors = ["The MRFRegistration authors"]
        parent.helpText = (
            "Aligns a moving CT or MR volume to a fixed one. Choose the two and press Apply; always look at the "
            "result. This is research software, not a medical device."
        )
        parent.acknowledgementText = "The method follows Ben Glocker's thesis, Random Fields for Image Registration."


class MRFRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        self.logic = MRFRegistrationLogic()
        form = slicer.util.loadUI(self.resourcePath("UI/MRFRegistration.ui"))
        self.layout.addWidget(form)
        self.panel = Panel(form, self.logic.worker, self.logic.getParameterNode)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class MRFRegistrationLogic(ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        super().__init__()
        self.worker = Worker()
        weakref.finalize(self, self.worker.close).atexit = False  # at exit, the worker sees its input close

    def register(
        self,
        fixedVolume: Node,
        movingVolume: Node,
        outputTransform: Node = None,
        outputDisplacementField: Node = None,
        outputVolume: Node = None,
        preset: presets.PresetSource = "general",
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
        outputGrid: str = "reference",
        prior: str | PathLike[str] = "",
    ) -> scripting.Registered:
        """Blocks until done. The transform node is created if none is given; the other outputs are optional."""
        selection = Selection(
            fixedVolume, movingVolume, fixedMask, movingMask, fixed_mask_ignored=ignoreFixedMask,
            moving_mask_ignored=ignoreMovingMask, start=initialTransform, fixed_points=fixedPoints,
            moving_points=movingPoints, transform=outputTransform, field=outputDisplacementField, warped=outputVolume,
            grid=outputGrid, rigid=rigidRegions, stiffness_map=stiffnessMap, layers=layers, prior=str(prior),
        )  # fmt: skip
        return scripting.register(self.worker, selection, presets.resolve(preset, settings, model))

    def installDependencies(self, wheelFolder: str | None = None) -> None:
        """Installs numba and PyMaxflow without asking: from the package index, or from a folder of wheels."""
        scripting.install(wheelFolder)


class MRFRegistrationTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_phantom()

    def test_phantom(self) -> None:
        self.delayDisplay("Registering a synthetic head")
        error_mm = selftest.phantom_error_mm(MRFRegistrationLogic().register)
        self.assertLess(error_mm, selftest.TOLERANCE_MM)
        self.delayDisplay(f"Passed, with a mean error of {error_mm:.2f} mm")
