"""Builds scenes, and works the panel the way a person does. Geometry here avoids the code under test."""

import runpy
import types

import numpy as np
import qt
import SimpleITK as sitk
import slicer
import vtk

import heads
import host
from mrfreg import phantom
from mrfreg.image.grid import Image

module = types.SimpleNamespace(**runpy.run_path(str(host.MODULE_FOLDER / "MRFRegistration.py")))
FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def add(kind, name=""):
    return slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node", name)


def add_volume(image, name, kind="ScalarVolume"):
    node = add(kind, name)
    slicer.util.updateVolumeFromArray(node, image.values)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP @ image.grid.matrix[:, [2, 1, 0, 3]]))
    node.CreateDefaultDisplayNodes()
    return node


def add_points(lps, name="points"):
    node = add("MarkupsFiducial", name)
    for point in lps:
        node.AddControlPoint((point * (-1, -1, 1)).tolist())
    return node


def points_of(node):
    return slicer.util.arrayFromMarkupsControlPoints(node, world=True) * (-1, -1, 1)


def add_linear(lps_matrix):
    """A node that moves what is under it by the matrix."""
    node = add("LinearTransform")
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(FLIP @ lps_matrix @ FLIP))
    return node


def add_ripple(amplitude_mm):
    """A non-linear transform, and the LPS map from the world to what is under it."""

    def from_parent(points):
        return points + amplitude_mm * np.sin(points[..., [2, 0, 1]] / 50)

    ras = np.moveaxis(np.indices((41, 41, 41))[::-1], 0, -1) * 10.0 - 200
    data = vtk.vtkImageData()
    data.SetDimensions(41, 41, 41)
    data.SetOrigin(-200, -200, -200)
    data.SetSpacing(10, 10, 10)
    shifts = from_parent(ras * (-1, -1, 1)) * (-1, -1, 1) - ras
    data.GetPointData().SetScalars(vtk.util.numpy_support.numpy_to_vtk(shifts.reshape(-1, 3), deep=True))
    grid = slicer.vtkOrientedGridTransform()
    grid.SetDisplacementGridData(data)
    node = add("Transform")
    node.SetAndObserveTransformFromParent(grid)
    return node, from_parent


def add_segmentation(head, grid, name, tissues=(phantom.TUMOUR,)):
    labels, node = head.tissues(grid), add("Segmentation", name)
    for tissue in tissues:
        mask = add_volume(Image((labels.values == tissue).astype(np.uint8), grid), "mask", "LabelMapVolume")
        segment = slicer.vtkSegment()
        segment.SetName(phantom.TISSUES[tissue])
        data = slicer.vtkSlicerSegmentationsModuleLogic.CreateOrientedImageDataFromVolumeNode(mask)
        data.UnRegister(None)
        segment.AddRepresentation("Binary labelmap", data)
        node.GetSegmentation().AddSegment(segment)
        slicer.mrmlScene.RemoveNode(mask)
    return node


def to_moving(node):
    transform = node.GetTransformFromParent()
    return lambda lps: (
        np.array([transform.TransformPoint(point) for point in (lps * (-1, -1, 1)).tolist()]) * (-1, -1, 1)
    )


def saved(node, path):
    """The node as SimpleITK reads it from the file that Slicer writes."""
    storage = node.CreateDefaultStorageNode()
    storage.UnRegister(None)
    storage.SetFileName(str(path))
    assert storage.WriteData(node)
    return sitk.ReadTransform(str(path)) if path.suffix == ".h5" else sitk.ReadImage(str(path))


class User:
    def __init__(self, app):
        self.app, self.window = app, qt.QWidget()
        self.window.setLayout(qt.QVBoxLayout())
        self.widget = module.MRFRegistrationWidget(self.window)
        self.widget.setup()
        self.window.show()
        self.panel, self.ui, self.worker = self.widget.panel, self.widget.panel.ui, self.widget.logic.worker

    def leave(self):
        self.widget._onModuleAboutToBeUnloaded("MRFRegistration")
        self.window.hide()

    def open_pair(self, moved=heads.MOVED, preset="fusion", contrasts=("ct", "t1")):
        self.fixed = add_volume(heads.scan(heads.STILL, contrasts[0]), "Planning")
        self.moving = add_volume(heads.scan(moved, contrasts[1]), "Diagnostic")
        self.select(fixed=self.fixed, moving=self.moving)
        self.choose_preset(preset)
        for key, value in heads.QUICK.items():
            self.set(key, value)

    def select(self, **nodes):
        for name, node in nodes.items():
            getattr(self.ui, name).setCurrentNode(node)

    def node(self, name):
        return getattr(self.ui, name).currentNode()

    def choose(self, name, start):
        box = getattr(self.ui, name)
        assert box.enabled
        box.currentIndex = next(n for n in range(box.count) if box.itemText(n).startswith(start))
        box.activated(box.currentIndex)

    def choose_preset(self, name):
        self.choose("preset", self.panel.tuning._titles()[name])

    def set(self, key, value):
        editor = self.panel.tuning.editors[key]
        editor.setCurrentText(value) if isinstance(value, str) else editor.setValue(value)

    def press(self, name, *files):
        assert getattr(self.ui, name).enabled, f"{name} is disabled: {self.ui.reason.text} {self.ui.status.text}"
        host.answers.extend(files)
        getattr(self.ui, name).click()

    def do(self, name, *files):
        self.press(name, *files)
        self.wait()

    def wait(self):
        host.run_until(lambda: not self.ui.cancel.enabled)

    def wait_for(self, words):
        host.run_until(lambda: words in self.ui.status.text)

    def wait_for_deformed_preview(self):
        def is_shown():
            parent = (foreground := self.shown()[1]) and foreground.GetParentTransformNode()
            return self.ui.stop_and_keep.enabled and parent and not parent.IsLinear()

        host.run_until(is_shown)

    def click_in_view(self, lps):
        """Places a point as Slicer's markups widget does."""
        interaction = self.app.logic.GetInteractionNode()
        assert interaction.GetCurrentInteractionMode() == interaction.Place
        node = self.app.scene.GetNodeByID(self.app.logic.GetSelectionNode().GetActivePlaceNodeID())
        node.AddControlPointWorld((lps * (-1, -1, 1)).tolist())
        slicer.app.processEvents()

    def shown(self):
        """The background and foreground volumes of the slice views."""
        ids = self.app.slices.GetBackgroundVolumeID(), self.app.slices.GetForegroundVolumeID()
        return [self.app.scene.GetNodeByID(found) if found else None for found in ids]

    def screen(self):
        """The red view's pixels, as rows of RGB."""
        view = self.app.logic.GetSliceLogicByLayoutName("Red")
        view.UpdatePipeline()
        (blend := view.GetImageDataConnection().GetProducer()).Update()
        return vtk.util.numpy_support.vtk_to_numpy(blend.GetOutput().GetPointData().GetScalars())[:, :3].astype(int)

    def error_mm(self, head):
        return heads.error_mm(to_moving(self.node("transform")), head)
