"""Checks the logic, the panel and a saved scene on the synthetic head, in whichever Slicer is running.

Each check returns what it measured, or raises AssertionError.
"""

import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from mrfreg.image.grid import Grid, Image
from mrfreg.phantom import Head, demo_pair
from MRFRegistrationLib import scripting
from MRFRegistrationLib.nodes import space, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel import slice_views
from MRFRegistrationLib.results import new_node

TOLERANCE_MM = 2.0
"""One voxel of the phantom."""
_APART_MM = np.array([40.0, -300.0, 600.0])
"""Two scanners' coordinates have nothing to do with each other."""
_PATIENCE_S = 900
_DATA = "vtkMRMLDisplayableNode", "vtkMRMLSequenceNode", "vtkMRMLTableNode", "vtkMRMLTextNode"


def check_logic(logic: Any) -> str:
    with _removing_new_nodes():
        fixed, moving, head = _add_phantom()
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
        fixed, moving, head = _add_phantom()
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
        slicer.util.updateMarkupsControlPointsFromArray(points, space.SIGNS * (in_moving + _APART_MM))
        ui.carried.setCurrentNode(points)
        _press(ui, ui.carry)
        carried = slicer.util.arrayFromMarkupsControlPoints(slicer.util.getNode("Marks on Phantom CT"))
        carried_mm = np.linalg.norm(space.SIGNS * carried - in_fixed, axis=1).mean()
        _require(carried_mm < TOLERANCE_MM, f"Carried points are {carried_mm:.2f} mm off.")
        return f"mean error {error_mm:.2f} mm, and {carried_mm:.2f} mm for carried points"


def check_saved_scene() -> str:
    with _empty_panel() as ui, tempfile.TemporaryDirectory() as folder:
        fixed, moving, head = _add_phantom()
        _select(ui, fixed, moving)
        _press(ui, ui.apply)
        ui.accept_result.click()
        before_mm, path = _checked_error_mm(ui.transform.currentNode(), head), str(Path(folder) / "scene.mrb")
        _require(slicer.util.saveScene(path), "The scene could not be saved.")
        slicer.mrmlScene.Clear(0)
        _add_phantom()  # so that the loaded nodes get other IDs than they were saved with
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


def _add_phantom() -> tuple[Node, Node, Head]:
    ct, mr, head = demo_pair()
    shift = np.eye(4)
    shift[:3, 3] = _APART_MM
    nodes = new_node("vtkMRMLScalarVolumeNode", "Phantom CT"), new_node("vtkMRMLScalarVolumeNode", "Phantom MR")
    for node, image in zip(nodes, (ct, Image(mr.values, Grid(mr.grid.shape, shift @ mr.grid.matrix))), strict=True):
        volumes.fill(node, image)
        node.CreateDefaultDisplayNodes()
    return *nodes, head


def _checked_error_mm(transform: Node, head: Head) -> float:
    """Measured through the transform node itself."""
    in_fixed, in_moving = head.landmarks()
    mapped = space.SIGNS * space.transformed(transform.GetTransformFromParent(), space.SIGNS * in_fixed)
    error_mm = float(np.linalg.norm(mapped - in_moving - _APART_MM, axis=1).mean())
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
