"""What the slice views show. Inputs are never moved: a hidden twin of the moving volume is, on the same voxels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import slicer
import vtk

from mrfreg.image.grid import Image
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.plain import PlainTransform
from MRFRegistrationLib.nodes import space, transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel import slice_views
from MRFRegistrationLib.panel.state import State

_TWIN, _PREVIEW, _PICTURE, _BENDING = "twin", "preview", "picture", "bending"
_RING, _OUTLINE = "ring", "outline"
_GRID_LINES = 20
_COLOURS: dict[str, list[tuple[float, ...]]] = {
    "line_colours": [(1, 0.75, 0)] * 2,
    "signed_colours": [(0.1, 0.4, 0.8), (1, 1, 1), (0.8, 0.1, 0.1)],
    "warning_colours": [(0.1, 0.6, 0.4), (1, 0.9, 0.2), (0.8, 0.1, 0.1)],
}
_MAPS = {
    "subtraction": ("signed_colours", -0.5, 0.5),
    "jacobian": ("signed_colours", 0.0, 2.0),
    "uncertainty": ("warning_colours", 1.0, 4.0),
}
"""The colours of the views that are maps, and the values at their two ends."""


class Display:
    def __init__(self, state: State) -> None:
        self._state = state
        self.contours: Callable[[], list[Node]] = list
        """Gives the nodes on the moving scan whose outlines should follow it."""

    @property
    def shows_result(self) -> bool:
        twin = self._state[_TWIN]
        return twin is not None and twin.GetParentTransformNode() == self._state["transform"]

    def show_result(self) -> None:
        """The fixed volume with the moving one over it, as registered so far."""
        state = self._state
        if not all(map(volumes.corners, (state["fixed"], state["moving"]))):  # a view cannot draw an empty volume
            return
        if state["transform"] is None and state["start"] is None:
            self._show(state["fixed"], state["moving"])
        else:
            self.show_under(state["start"] if state["transform"] is None else state["transform"])
        slice_views.bring_into_view(state["fixed"])

    def show_under(self, transform: Node) -> None:
        """The same, with the moving volume under a transform node."""
        twin = self._twin()
        twin.SetAndObserveTransformNodeID(transform.GetID())
        self._show(self._state["fixed"], twin)
        self._outline_under(transform)

    def _outline_under(self, transform: Node) -> None:
        """A hidden copy of the first segmentation, in magenta as in the report."""
        drawn = [node for node in self.contours() if node.IsA("vtkMRMLSegmentationNode") and not space.parents(node)]
        source = str([(node.GetID(), node.GetMTime(), node.GetSegmentation().GetMTime()) for node in drawn[:1]])
        if self._state[_OUTLINE] is not None and self._state[_OUTLINE].GetAttribute("source") != source:
            slicer.mrmlScene.RemoveNode(self._state[_OUTLINE])
        if drawn and self._state[_OUTLINE] is None:
            copy = slicer.vtkMRMLSegmentationNode()
            copy.SetAttribute("source", source)
            copy.GetSegmentation().DeepCopy(drawn[0].GetSegmentation())
            for key in copy.GetSegmentation().GetSegmentIDs():
                copy.GetSegmentation().GetSegment(key).SetColor(1.0, 0.3, 1.0)
            self._add(_OUTLINE, copy, f"{drawn[0].GetName()}, registered")
            hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()  # Slicer expects every segmentation to be in it
            hierarchy.CreateItem(hierarchy.GetSceneItemID(), copy)
            copy.CreateDefaultDisplayNodes()
            copy.GetDisplayNode().SetSaveWithScene(False)
            copy.GetDisplayNode().SetVisibility2DFill(False)
            copy.GetDisplayNode().SetVisibility3D(False)
            copy.GetDisplayNode().SetSliceIntersectionThickness(2)
        if drawn:
            self._state[_OUTLINE].SetAndObserveTransformNodeID(transform.GetID())

    def preview(self, transform: PlainTransform) -> None:
        node = self._helper(_PREVIEW, "vtkMRMLTransformNode", "Registration preview")
        transforms.fill(node, transform)
        self.show_under(node)
        slice_views.bring_into_view(self._state["fixed"])

    def show_picture(self, view: str, picture: Image) -> None:
        """One of the worker's views: lines over a scan, a coloured map over the fixed scan, or a grey picture."""
        node = self._helper(_PICTURE, "vtkMRMLScalarVolumeNode", "Registration check")
        volumes.fill(node, picture)
        node.CreateDefaultDisplayNodes()
        display, is_lines = node.GetDisplayNode(), picture.values.dtype == np.uint8
        colours, low, high = _MAPS.get(view, ("line_colours" if is_lines else "", 0.0, 1.0))
        display.SetAutoWindowLevel(0)
        display.SetWindowLevelMinMax(low, high)
        display.SetThreshold(1, 1)  # whole numbers, since VTK rounds them to the voxels' type
        display.SetApplyThreshold(int(is_lines))
        display.SetInterpolate(int(not is_lines))
        display.SetAndObserveColorNodeID(self._colours(colours).GetID() if colours else "vtkMRMLColorTableNodeGrey")
        self._show(self._state["fixed"], node, 0.7 if view in _MAPS else 1.0)

    def show_grid(self) -> None:
        """A grid as the deformation alone bends it. Slicer draws it in each view's plane; voxels would give blots."""
        self.show_result()
        node = self._helper(_BENDING, "vtkMRMLTransformNode", "Registration deformation")
        fixed = volumes.seen(self._state["fixed"]).grid
        transforms.fill(node, replace(transforms.read(self._state["transform"], fixed), matrix=np.eye(4)))
        node.CreateDefaultDisplayNodes()
        display, spacing_mm = node.GetDisplayNode(), float(fixed.extent_mm.max()) / _GRID_LINES
        display.SetSaveWithScene(False)
        display.SetVisualizationMode(display.VIS_MODE_GRID)
        display.SetGridSpacingMm(spacing_mm)
        display.SetGridResolutionMm(spacing_mm / 4)
        display.SetScalarVisibility(False)
        display.SetColor(_COLOURS["line_colours"][0])
        display.SetVisibility2D(True)
        display.SetVisibility3D(False)
        display.SetVisibility(True)

    def ring(self, ras: Array | None, radius_mm: float = 0.0) -> None:
        """Marks a place in the views, or none."""
        if ras is None:
            if self._state[_RING] is not None:
                slicer.mrmlScene.RemoveNode(self._state[_RING])
            return
        ball = vtk.vtkSphereSource()
        ball.SetCenter(*ras.tolist())
        ball.SetRadius(radius_mm)
        ball.SetThetaResolution(32)
        ball.SetPhiResolution(32)
        ball.Update()
        node = self._helper(_RING, "vtkMRMLModelNode", "Registration place")
        node.SetAndObserveMesh(ball.GetOutput())
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetSaveWithScene(False)
        display.SetColor(1, 0.2, 0.2)
        display.SetSliceIntersectionThickness(2)
        display.SetVisibility2D(True)
        display.SetVisibility3D(False)
        slice_views.jump_to(ras)

    def show_alone(self, volume: Node) -> None:
        self._show(volume, None)
        slice_views.bring_into_view(volume)

    def set_opacity(self, opacity: float) -> None:
        slicer.util.setSliceViewerLayers(foregroundOpacity=opacity)

    def forget_moving(self) -> None:
        """Lets go of the voxels of a volume that is no longer the moving one."""
        for role in (_TWIN, _PICTURE, _BENDING, _RING, _OUTLINE):
            if (node := self._state[role]) is not None:
                slicer.mrmlScene.RemoveNode(node)

    def _show(self, background: Node, foreground: Node, opacity: float | None = None) -> None:
        opacity = self._state["opacity"] / 100 if opacity is None else opacity
        if (bending := self._state[_BENDING]) is not None:
            slicer.mrmlScene.RemoveNode(bending)
        slice_views.show(background, foreground, opacity)

    def _twin(self) -> Node:
        moving, skipped = self._state["moving"], self._state.selection.skipped
        twin = self._helper(_TWIN, "vtkMRMLScalarVolumeNode", f"{moving.GetName()}, registered")
        chain = space.parents(moving, skipped)
        source = str(
            [(node.GetID(), node.GetMTime()) for node in (moving, *chain)]
            + [n.GetTransformToParent().GetMTime() for n in chain]
        )
        if twin.GetAttribute("source") != source and moving.GetImageData():
            image = volumes.seen(moving, skipped)
            if np.shares_memory(image.values, volumes.stored(moving).values) and not any(
                moving.GetImageData().GetExtent()[::2]
            ):
                twin.SetIJKToRASMatrix(space.ijk_to_ras(image.grid))
                twin.SetAndObserveImageData(moving.GetImageData())
            else:
                volumes.fill(twin, image)
            twin.SetAttribute("source", source)
            volumes.look_like(twin, moving)
            twin.GetDisplayNode().SetSaveWithScene(False)
        return twin

    def _colours(self, role: str) -> Node:
        node = self._helper(role, "vtkMRMLColorTableNode", "Registration colours")
        if not node.GetNumberOfColors():
            node.SetTypeToUser()
            node.SetNumberOfColors(256)
            stops = np.linspace(0, 255, len(_COLOURS[role]))
            for n in range(256):
                node.SetColor(n, *(float(np.interp(n, stops, part)) for part in np.transpose(_COLOURS[role])), 1.0)
        return node

    def _helper(self, role: str, kind: str, name: str) -> Node:
        if self._state[role] is None:
            node = slicer.mrmlScene.CreateNodeByClass(kind)
            node.UnRegister(None)
            self._add(role, node, name)
        return self._state[role]

    def _add(self, role: str, node: Node, name: str) -> None:
        """As a node that is neither listed nor saved."""
        node.SetName(name)
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        self._state[role] = slicer.mrmlScene.AddNode(node)
