"""Steering by hand: dragging the start, and a box around a target."""

from collections.abc import Callable

import numpy as np
import slicer
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.plain import PlainTransform
from MRFRegistrationLib import results
from MRFRegistrationLib.nodes import segments, space, transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel import slice_views
from MRFRegistrationLib.panel.context import Context
from MRFRegistrationLib.panel.running import Running
from MRFRegistrationLib.panel.watch import Watch

_MARGIN_MM, _USUAL_SIDE_MM = 40.0, 100.0
"""A box needs room around a target for edges that both scans show, such as bone."""


class Steering:
    def __init__(self, context: Context, running: Running, targets: Callable[[], list[Node]]) -> None:
        """`targets` gives the nodes on the moving scan that the user means to export."""
        self._context, self._state, self._ui = context, context.state, context.ui
        self._running, self._targets = running, targets
        self._dragged: Node = None
        self._start = Watch(
            [slicer.vtkMRMLTransformableNode.TransformModifiedEvent], context.guarded(self._start_moved)
        )
        context.on(self._ui.drag_start, "toggled(bool)", self._drag, True)
        context.on(self._ui.focus_box, "clicked()", self._focus)

    def refresh(self) -> None:
        state = self._state
        self._start.follow(state["start"])
        if self._dragged is not None and self._dragged != state["start"]:
            self.hide_handles()
        self._ui.drag_start.enabled = state["fixed"] is not None and state["moving"] is not None
        self._ui.drag_start.checked = transforms.has_handles(state["start"])
        self._ui.focus_box.enabled = state.has_result and self._context.call is None

    def hide_handles(self) -> None:
        """They belong to the start, and would mislead over a result."""
        if transforms.has_handles(self._dragged):
            transforms.show_handles(self._dragged, False)
        self._dragged = None

    def cleanup(self) -> None:
        self._start.follow()

    def _drag(self, is_on: bool) -> None:
        state = self._state
        if state["start"] is None:
            start = results.new_node("vtkMRMLLinearTransformNode", f"{state['moving'].GetName()} start")
            transforms.fill(start, PlainTransform(self._first_guess()))
            start.SetCenterOfTransformation(
                (space.SIGNS * volumes.seen(state["moving"], state.selection.skipped).grid.centre).tolist()
            )
            state["start"] = start
        transforms.show_handles(state["start"], is_on)
        self._dragged = state["start"]
        self._context.display.show_under(state["start"]) if is_on else self._context.display.show_result()
        self._context.say(_("Drag the handles in the views, then press Apply.") if is_on else "")

    def _first_guess(self) -> Array:
        """The last result's linear part; before there is one, the headers, or the centres if the scans lie apart."""
        if self._state["transform"] is not None and (last := transforms.exact(self._state["transform"])):
            return last.matrix
        scans, matrix = self._state.selection.scans(), np.eye(4)
        if not scans.moving.grid.contains(scans.fixed.grid.centre):
            matrix[:3, 3] = scans.moving.grid.centre - scans.fixed.grid.centre
        return matrix

    def _start_moved(self) -> None:
        self._running.changed()
        self._context.display.show_under(self._state["start"])

    def _focus(self) -> None:
        """A box that is already the mask is used as it is, so that the user can adjust it and press again."""
        state = self._state
        if (
            state["fixed_mask"] is None
            or not state["fixed_mask"].IsA("vtkMRMLMarkupsROINode")
            or state["fixed_mask_ignored"]
        ):
            if state["fixed_mask"] is not None:
                raise InputError(
                    _("The fixed scan already has a mask: clear it first, under Regions, points and the start.")
                )
            corners = self._target_corners()
            box = results.new_node("vtkMRMLMarkupsROINode", _("Target box"))
            box.SetCenter(((corners.min(0) + corners.max(0)) / 2).tolist())
            box.SetSize(np.ptp(corners, axis=0).tolist())
            box.CreateDefaultDisplayNodes()
            box.GetDisplayNode().SetFillVisibility(False)
            box.GetDisplayNode().SetTranslationHandleVisibility(False)  # it would cover the handle of the result
            box.GetDisplayNode().SetPropertiesLabelVisibility(False)
            state["fixed_mask"], state["fixed_mask_ignored"], state["fixed_segment"] = box, False, ""
            slice_views.jump_to(corners.mean(0))
        self._running.again()

    def _target_corners(self) -> Array:
        """In RAS, on the fixed scan: around the smallest segment to export, or else the middle of the views."""
        selection = self._state.selection
        nodes = [node for node in self._targets() if node.IsA("vtkMRMLSegmentationNode")]
        drawn = [image for node in nodes for image in segments.seen(node, selection.skipped).values()]
        if not drawn:
            return np.asarray(slice_views.crossing() + np.outer([-0.5, 0.5], np.full(3, _USUAL_SIDE_MM)))
        corners = space.SIGNS * min(drawn, key=segments.volume_ml).grid.corners
        corners = space.transformed(selection.transform.GetTransformToParent(), corners)
        return np.array([corners.min(0) - _MARGIN_MM, corners.max(0) + _MARGIN_MM])
