"""Checks the logic, the panel and a saved scene on the synthetic head, in whichever Slicer is running.

Each check returns what it measured, or raises AssertionError.
"""

import json
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from mrfreg.phantom import TUMOUR_CENTRE, Head
from MRFRegistrationLib import scripting
from MRFRegistrationLib.nodes import space, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel import slice_views
from MRFRegistrationLib.practice import APART_MM, add_phantom
from MRFRegistrationLib.results import new_node

TOLERANCE_MM = 2.0
"""One voxel of the phantom."""
_PATIENCE_S = 900
_DATA = "vtkMRMLDisplayableNode", "vtkMRMLSequenceNode", "vtkMRMLTableNode", "vtkMRMLTextNode"


def check_logic(logic: Any) -> str:
    with _removing_new_nodes():
        fixed, moving, head = add_phantom()
        warped, field = (new_node(f"vtkMRML{kind}VolumeNode", f"Phantom {kind}") for kind in ("Scalar", "Vector"))
        result = logic.register(fixed, moving, outputVolume=warped, outputDisplacementField=field)
        _require(not result.doubts, " ".join(result.doubts))
        for output in (warped, field):
            _require(
                volumes.stored(output).grid.matches(volumes.stored(fixed).grid), "An output is off the fixed grid."
            )
        return f"mean error {_checked_error_mm(result.transform, head):.2f} mm"


def check_panel() -> str:
    with _empty_panel() as ui:
        fixed, moving, head = add_phantom()
        _select(ui, fixed, moving)
        ui.apply.click()
        ui.cancel.click()
        _require(ui.apply.enabled and ui.transform.currentNode() is None, "Cancel did not leave the scene as it was.")
        slicer.util.setSliceViewerLayers(background=moving, fit=True)
        _press(ui, ui.apply)
        error_mm = _checked_error_mm(ui.transform.currentNode(), head)
        _require(not ui.doubts.text, ui.doubts.text)
        _check_views(fixed)

        in_fixed, in_moving = head.landmarks(5)
        points = new_node("vtkMRMLMarkupsFiducialNode", "Marks")
        slicer.util.updateMarkupsControlPointsFromArray(points, space.SIGNS * (in_moving + APART_MM))
        ui.carried.setCurrentNode(points)
        _press(ui, ui.carry)
        carried = slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("Marks on Phantom CT"))
        carried_mm = np.linalg.norm(space.SIGNS * carried - in_fixed, axis=1).mean()
        _require(carried_mm < TOLERANCE_MM, f"Carried points are {carried_mm:.2f} mm off.")
        return f"mean error {error_mm:.2f} mm, and {carried_mm:.2f} mm for carried points"


def check_job() -> str:
    """Register, check, correct and export, from the practice pair to files."""
    with _empty_panel() as ui, tempfile.TemporaryDirectory() as folder:
        ui.practise.click()
        ui.preset.activated(1)
        _press(ui, ui.apply)
        _require(not ui.check_section.collapsed and ui.summary.text, "Check did not open on the verdict.")
        _press(ui, ui.focus_box)
        ui.nudge_left.click()
        ui.nudge_right.click()
        _press(ui, ui.keep_correction)
        ui.signer.text = "Self-test"
        ui.accept_result.click()
        panel = slicer.util.getModuleWidget("MRFRegistration").panel
        panel.context.guarded(panel.exporting.export_to)(Path(folder) / "export")
        _press(ui, None)
        names = {path.name for path in (Path(folder) / "export").iterdir()}
        _require({"transform.h5", "warped.nii.gz", "structures.seg.nrrd"} < names, "The export is incomplete.")
        report = json.loads((Path(folder) / "export" / "report.json").read_text("utf-8"))
        _require(report["verdict"]["signer"] == "Self-test", "The report is not signed.")
        miss_mm = np.linalg.norm(report["figures"]["structures"][0]["centre_lps_mm"] - TUMOUR_CENTRE)
        _require(miss_mm < 2 * TOLERANCE_MM, f"The exported tumour is {miss_mm:.2f} mm off.")
        return f"the exported tumour is {miss_mm:.2f} mm off"


def check_saved_scene() -> str:
    with _empty_panel() as ui, tempfile.TemporaryDirectory() as folder:
        fixed, moving, head = add_phantom()
        _select(ui, fixed, moving)
        _press(ui, ui.apply)
        ui.accept_result.click()
        before_mm, path = _checked_error_mm(ui.transform.currentNode(), head), str(Path(folder) / "scene.mrb")
        _require(slicer.util.saveScene(path), "The scene could not be saved.")
        slicer.mrmlScene.Clear(0)
        add_phantom()  # so that the loaded nodes get other IDs than they were saved with
        slicer.util.loadScene(path)
        _require(ui.transform.currentNode() is not None, "The loaded scene's selections were lost.")
        _require(ui.verdict.text == "Accepted.", "The loaded scene's verdict was lost.")
        change_mm = abs(_checked_error_mm(ui.transform.currentNode(), head) - before_mm)
        _require(change_mm < 1e-3, f"Saving changed the error by {change_mm:.4f} mm.")
        _check_views(ui.fixed.currentNode())
        return f"the error changed by {change_mm:.4f} mm"


def _require(is_met: object, problem: str) -> None:
    if not is_met:
        raise AssertionError(problem)


def _checked_error_mm(transform: Node, head: Head) -> float:
    """Measured through the transform node itself."""
    in_fixed, in_moving = head.landmarks()
    mapped = space.SIGNS * space.transformed(transform.GetTransformFromParent(), space.SIGNS * in_fixed)
    error_mm = float(np.linalg.norm(mapped - in_moving - APART_MM, axis=1).mean())
    _require(error_mm < TOLERANCE_MM, f"The mean error is {error_mm:.2f} mm.")
    return error_mm


def _check_views(fixed: Node) -> None:
    """Each slice view shows the fixed scan, and the moving one over it."""
    for logic in slice_views.logics():
        _require(logic.GetBackgroundLayer().GetVolumeNode() == fixed, "A view does not show the fixed scan.")
        for layer in (logic.GetBackgroundLayer(), logic.GetForegroundLayer()):
            layer.GetReslice().Update()
            _require(np.ptp(space.array_of(layer.GetReslice().GetOutput())) > 0, "A view is blank.")


def _select(ui: Any, fixed: Node, moving: Node) -> None:
    ui.fixed.setCurrentNode(fixed)
    ui.moving.setCurrentNode(moving)
    _require(ui.apply.enabled, f"Apply is disabled. {ui.reason.text}")


def _press(ui: Any, button: Any) -> None:
    if button is not None:
        _require(button.enabled, f"{button.text} is disabled.")
        button.click()
    _run_until(lambda: not ui.cancel.enabled)
    _require(not ui.status.styleSheet, ui.status.text)


def _run_until(is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not is_done():
        _require(time.monotonic() < deadline, "The job did not finish.")
        slicer.app.processEvents()
        time.sleep(0.005)


def _data_nodes() -> list[Node]:
    """Without what Slicer keeps for itself, such as the slice planes."""
    return [node for kind in _DATA for node in slicer.util.getNodesByClass(kind) if node.GetSaveWithScene()]


@contextmanager
def _removing_new_nodes() -> Iterator[None]:
    before = _data_nodes()
    try:
        yield
    finally:
        for node in _data_nodes():
            if node not in before:
                slicer.mrmlScene.RemoveNode(node)


@contextmanager
def _empty_panel() -> Iterator[Any]:
    """The panel's widgets, with its default settings."""
    if _data_nodes():
        raise unittest.SkipTest("it would close the scene, which has data in it.")
    scripting.install_with_consent()
    slicer.mrmlScene.Clear(0)
    try:
        yield slicer.util.getModuleWidget("MRFRegistration").panel.ui
    finally:
        slicer.mrmlScene.Clear(0)
