"""What the slice views show. Inputs are never moved: a hidden twin of the moving volume is, on the same voxels."""

import numpy as np
import slicer

from mrfreg.geometry.grid import Image
from mrfreg.geometry.plain import PlainTransform
from MRFRegistrationLib.nodes import space, transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.state import State

_TWIN, _PREVIEW, _PICTURE, _LINES, _SIGNED = "twin", "preview", "picture", "line_colours", "signed_colours"
_RANGES = {"subtraction": (-0.5, 0.5), "jacobian": (0.0, 2.0)}


class Display:
    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def shows_result(self) -> bool:
        twin = self._state[_TWIN]
        return twin is not None and twin.GetParentTransformNode() == self._state["transform"]

    def show_result(self) -> None:
        """The fixed volume with the moving one over it, as registered so far."""
        state = self._state
        if state["fixed"] is None or state["moving"] is None:
            return
        if state["transform"] is None and state["start"] is None:
            self._layers(state["fixed"], state["moving"])
        else:
            self.show_under(state["start"] if state["transform"] is None else state["transform"])

    def show_under(self, transform: Node) -> None:
        """The same, with the moving volume under a transform node."""
        twin = self._twin()
        twin.SetAndObserveTransformNodeID(transform.GetID())
        self._layers(self._state["fixed"], twin)

    def preview(self, transform: PlainTransform) -> None:
        node = self._helper(_PREVIEW, "vtkMRMLTransformNode", "Registration preview")
        transforms.fill(node, transform)
        self.show_under(node)

    def show_picture(self, view: str, picture: Image) -> None:
        """One of the worker's views: lines over a scan, a signed map over the fixed scan, or a grey picture."""
        node = self._helper(_PICTURE, "vtkMRMLScalarVolumeNode", "Registration check")
        volumes.fill(node, picture)
        node.CreateDefaultDisplayNodes()
        display, is_lines = node.GetDisplayNode(), picture.values.dtype == np.uint8
        display.SetAutoWindowLevel(0)
        display.SetWindowLevelMinMax(*_RANGES.get(view, (0.0, 1.0)))
        display.SetThreshold(0.5, 1)
        display.SetApplyThreshold(int(is_lines))
        display.SetInterpolate(int(not is_lines))
        colours = self._colours(_LINES) if is_lines else self._colours(_SIGNED) if view in _RANGES else None
        display.SetAndObserveColorNodeID(colours.GetID() if colours else "vtkMRMLColorTableNodeGrey")
        self._layers(self._state["fixed"], node, 0.7 if view in _RANGES else 1.0)

    def set_opacity(self, opacity: float) -> None:
        slicer.util.setSliceViewerLayers(foregroundOpacity=opacity)

    def forget_moving(self) -> None:
        """Lets go of the voxels of a volume that is no longer the moving one."""
        for role in (_TWIN, _PICTURE):
            if (node := self._state[role]) is not None:
                slicer.mrmlScene.RemoveNode(node)

    def _layers(self, background: Node, foreground: Node, opacity: float | None = None) -> None:
        opacity = self._state["opacity"] / 100 if opacity is None else opacity
        slicer.util.setSliceViewerLayers(background=background, foreground=foreground, foregroundOpacity=opacity)

    def _twin(self) -> Node:
        moving, skipped = self._state["moving"], self._state.selection.skipped
        twin = self._helper(_TWIN, "vtkMRMLScalarVolumeNode", "Moving, registered")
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
            for n, signed in enumerate(np.linspace(-1, 1, 256)):
                colour = 1 - abs(signed) * np.array((0.2, 0.9, 0.9) if signed > 0 else (0.9, 0.6, 0.2))
                node.SetColor(n, *((1.0, 0.75, 0.0) if role == _LINES else colour.tolist()), 1.0)
        return node

    def _helper(self, role: str, kind: str, name: str) -> Node:
        """A node that is neither listed nor saved."""
        if self._state[role] is None:
            node = slicer.mrmlScene.CreateNodeByClass(kind)
            node.UnRegister(None)
            node.SetName(name)
            node.SetHideFromEditors(True)
            node.SetSaveWithScene(False)
            self._state[role] = slicer.mrmlScene.AddNode(node)
        return self._state[role]
