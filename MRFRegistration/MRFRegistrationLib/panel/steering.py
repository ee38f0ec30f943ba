"""Steering by hand: dragging the start, and adding point pairs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import qt
import slicer

from mrfreg.errors import InputError
from mrfreg.transforms.plain import PlainTransform
from MRFRegistrationLib import results
from MRFRegistrationLib.nodes import markups, space, transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.context import Context
from MRFRegistrationLib.panel.watch import Watch

_POINTS = "vtkMRMLMarkupsFiducialNode"
_COLOURS = {"fixed": (0.2, 0.9, 0.3), "moving": (1.0, 0.3, 1.0)}


class Steering:
    def __init__(self, context: Context, changed: Callable[[bool], None]) -> None:
        """`changed(True)` solves again even when live updates are off."""
        self._context, self._state, self._ui, self._changed = context, context.state, context.ui, changed
        self._is_pairing = False
        self._dragged: Node = None
        self._known: list[Any] = []
        self._later = qt.QTimer()  # Slicer is still handling the click when it reports a point
        self._later.setSingleShot(True)
        context.on(self._later, "timeout()", self._points_changed)
        markup, interaction = slicer.vtkMRMLMarkupsNode, slicer.vtkMRMLInteractionNode
        events = markup.PointPositionDefinedEvent, markup.PointRemovedEvent, markup.PointEndInteractionEvent
        self._points = Watch([*events, interaction.InteractionModeChangedEvent], lambda: self._later.start(0))
        self._start = Watch(
            [slicer.vtkMRMLTransformableNode.TransformModifiedEvent], context.guarded(self._start_moved)
        )
        context.on(self._ui.drag_start, "toggled(bool)", self._drag, True)
        context.on(self._ui.add_pair, "clicked()", self._add_pair)

    def refresh(self) -> None:
        state = self._state
        interaction = slicer.app.applicationLogic().GetInteractionNode() if self._is_pairing else None
        if self._points.follow(state["fixed_points"], state["moving_points"], interaction):
            self._known = self._positions()
        self._start.follow(state["start"])
        if self._dragged is not None and self._dragged != state["start"]:
            self.hide_handles()
        self._follow_result()
        self._ui.drag_start.enabled = self._ui.add_pair.enabled = (
            state["fixed"] is not None and state["moving"] is not None
        )
        display = state["start"] and state["start"].GetDisplayNode()
        self._ui.drag_start.checked = bool(display and display.GetEditorVisibility())

    def hide_handles(self) -> None:
        """They belong to the start, and would mislead over a result."""
        if self._dragged is not None and (handles := self._dragged.GetDisplayNode()):
            handles.SetEditorVisibility(False)
        self._dragged = None

    def cleanup(self) -> None:
        self._later.stop()
        self._points.follow()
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
        state["start"].CreateDefaultDisplayNodes()
        display = state["start"].GetDisplayNode()
        display.SetEditorScalingSliceEnabled(False)
        display.SetEditorScalingEnabled(False)
        display.SetEditorSliceIntersectionVisibility(is_on)
        display.SetEditorVisibility(is_on)
        self._dragged = state["start"]
        self._context.display.show_under(state["start"]) if is_on else self._context.display.show_result()
        self._context.say("Drag the handles in the views, then press Apply." if is_on else "")

    def _first_guess(self) -> Any:
        """The last result's linear part; before there is one, the headers, or the centres if the scans lie apart."""
        if self._state["transform"] is not None and (last := transforms.exact(self._state["transform"])):
            return last.matrix
        scans, matrix = self._state.selection.scans(), np.eye(4)
        if not scans.moving.grid.contains(scans.fixed.grid.centre):
            matrix[:3, 3] = scans.moving.grid.centre - scans.fixed.grid.centre
        return matrix

    def _start_moved(self) -> None:
        self._changed(False)
        self._context.display.show_under(self._state["start"])

    def _add_pair(self) -> None:
        """The moving list sits under the result, so a click on the registered image is stored in the moving scan."""
        state = self._state
        if state["fixed_points"] is None and state["moving_points"] is None:
            for role, colour in _COLOURS.items():
                node = results.new_node(_POINTS, f"{state[role].GetName()} steering points")
                node.SetControlPointLabelFormat(f"{role[0].upper()}%d")
                node.CreateDefaultDisplayNodes()
                node.GetDisplayNode().SetSelectedColor(*colour)
                node.SetAttribute("MRFRegistration.Follows", role)
                state[f"{role}_points"] = node
        if state["fixed_points"] is None or state["moving_points"] is None:
            raise InputError("Choose a list of steering points for both scans, or for neither.")
        self._is_pairing = True
        self._place("moving" if self._lead() > 0 else "fixed")

    def _place(self, role: str) -> None:
        state, display = self._state, self._context.display
        display.show_result()
        if role == "moving" and not self._follows(state["moving_points"]):
            slicer.util.setSliceViewerLayers(foreground=state["moving"])
        display.set_opacity(float(role == "moving"))
        chosen = slicer.app.applicationLogic().GetSelectionNode()
        chosen.SetReferenceActivePlaceNodeClassName(_POINTS)
        chosen.SetActivePlaceNodeID(state[f"{role}_points"].GetID())
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        interaction.SetPlaceModePersistence(1)  # so that one click leads on to the next
        interaction.SetCurrentInteractionMode(interaction.Place)
        self._context.say(
            "Click a feature in the fixed scan."
            if role == "fixed"
            else "Now click the same feature in the moving scan."
        )

    def _follow_result(self) -> None:
        """Keeps the panel's own moving points on the moving scan as it is shown."""
        state = self._state
        shown = state["start"] if state["transform"] is None else state["transform"]
        if self._follows(points := state["moving_points"]) and points.GetParentTransformNode() != shown:
            points.SetAndObserveTransformNodeID(None if shown is None else shown.GetID())

    @staticmethod
    def _follows(points: Node) -> bool:
        return points is not None and points.GetAttribute("MRFRegistration.Follows") == "moving"

    def _lead(self) -> int:
        """How many more fixed points there are than moving ones."""
        fixed, moving = (self._state[f"{role}_points"] for role in ("fixed", "moving"))
        return sum(
            sign * node.GetNumberOfDefinedControlPoints()
            for sign, node in ((1, fixed), (-1, moving))
            if node is not None
        )

    def _positions(self) -> list[Any]:
        lists = [self._state[f"{role}_points"] for role in ("fixed", "moving")]
        return [markups.seen(node, space.parents(node)).tolist() for node in lists if node is not None]

    def _points_changed(self) -> None:
        """Also called when the pointer's preview point goes, and when the user leaves place mode."""
        before, self._known = self._known, self._positions()
        has_changed, interaction = before != self._known, slicer.app.applicationLogic().GetInteractionNode()
        if self._is_pairing and interaction.GetCurrentInteractionMode() == interaction.Place:
            if not has_changed:
                return
            if self._lead() > 0:
                self._place("moving")
                return
        if self._is_pairing:
            self._is_pairing = False
            interaction.SetPlaceModePersistence(0)
            interaction.SetCurrentInteractionMode(interaction.ViewTransform)
            self._context.say("")
            self._context.display.show_result()
        if has_changed:
            self._changed(self._state.has_result)
