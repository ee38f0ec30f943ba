"""Clicking pairs of points in the views, to steer the result or to check it."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from MRFRegistrationLib import results
from MRFRegistrationLib.nodes import markups, space
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.context import Context
from MRFRegistrationLib.panel.watch import Watch

_POINTS = "vtkMRMLMarkupsFiducialNode"
_KINDS = {
    "points": ("steering points", "", {"fixed": (0.2, 0.9, 0.3), "moving": (1.0, 0.3, 1.0)}),
    "check_points": ("check points", "C", {"fixed": (0.3, 0.8, 1.0), "moving": (1.0, 0.6, 0.2)}),
}
"""The name of a new list, what its points' labels start with, and its colour."""


class Pairing:
    def __init__(self, context: Context, kind: str, button: Any, changed: Callable[[], None]) -> None:
        self._context, self._state, self._kind, self._button, self._changed = (
            context,
            context.state,
            kind,
            button,
            changed,
        )
        self._is_pairing = False
        self._known: list[Any] = []
        self._later = qt.QTimer()  # Slicer is still handling the click when it reports a point
        self._later.setSingleShot(True)
        context.on(self._later, "timeout()", self._points_changed)
        markup, interaction = slicer.vtkMRMLMarkupsNode, slicer.vtkMRMLInteractionNode
        events = markup.PointPositionDefinedEvent, markup.PointRemovedEvent, markup.PointEndInteractionEvent
        self._points = Watch([*events, interaction.InteractionModeChangedEvent], lambda: self._later.start(0))
        context.on(button, "clicked()", self.add_pair)

    def refresh(self) -> None:
        interaction = slicer.app.applicationLogic().GetInteractionNode() if self._is_pairing else None
        if self._points.follow(self._list("fixed"), self._list("moving"), interaction):
            self._known = self._positions()
        self._follow_result()
        is_ready = self._state["fixed"] is not None and self._state["moving"] is not None
        self._button.enabled = is_ready and (self._is_pairing or not self._context.is_pairing)

    def cleanup(self) -> None:
        self._later.stop()
        self._points.follow()

    def _list(self, role: str) -> Node:
        return self._state[f"{role}_{self._kind}"]

    def add_pair(self) -> None:
        """The moving list sits under the result, so a click on the registered image is stored in the moving scan."""
        state = self._state
        if self._list("fixed") is None and self._list("moving") is None:
            name, prefix, colours = _KINDS[self._kind]
            for role, colour in colours.items():
                node = results.new_node(_POINTS, f"{state[role].GetName()} {name}")
                node.SetControlPointLabelFormat(f"{prefix}{role[0].upper()}%d")
                node.CreateDefaultDisplayNodes()
                node.GetDisplayNode().SetSelectedColor(*colour)
                node.SetAttribute("MRFRegistration.Follows", role)
                state[f"{role}_{self._kind}"] = node
        if self._list("fixed") is None or self._list("moving") is None:
            raise InputError(_("Choose a list of points for both scans, or for neither."))
        self._is_pairing = self._context.is_pairing = True
        state["view"] = "blend"
        self._place("moving" if self._lead() > 0 else "fixed")

    def _place(self, role: str) -> None:
        state, display = self._state, self._context.display
        display.show_result()
        if role == "moving" and not self._follows(self._list("moving")):
            slicer.util.setSliceViewerLayers(foreground=state["moving"])
        display.set_opacity(float(role == "moving"))
        chosen = slicer.app.applicationLogic().GetSelectionNode()
        chosen.SetReferenceActivePlaceNodeClassName(_POINTS)
        chosen.SetActivePlaceNodeID(self._list(role).GetID())
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        interaction.SetPlaceModePersistence(1)  # so that one click leads on to the next
        interaction.SetCurrentInteractionMode(interaction.Place)
        self._context.say(
            _("Click a feature in the fixed scan.")
            if role == "fixed"
            else _("Now click the same feature in the moving scan.")
        )

    def _follow_result(self) -> None:
        """Keeps the panel's own moving points on the moving scan as it is shown."""
        state = self._state
        shown = state["start"] if state["transform"] is None else state["transform"]
        if self._follows(points := self._list("moving")) and points.GetParentTransformNode() != shown:
            points.SetAndObserveTransformNodeID(None if shown is None else shown.GetID())

    @staticmethod
    def _follows(points: Node) -> bool:
        return points is not None and points.GetAttribute("MRFRegistration.Follows") == "moving"

    def _lead(self) -> int:
        """How many more fixed points there are than moving ones."""
        fixed, moving = (self._list(role) for role in ("fixed", "moving"))
        return sum(
            sign * node.GetNumberOfDefinedControlPoints()
            for sign, node in ((1, fixed), (-1, moving))
            if node is not None
        )

    def _positions(self) -> list[Any]:
        lists = [self._list(role) for role in ("fixed", "moving")]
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
            self._is_pairing = self._context.is_pairing = False
            interaction.SetPlaceModePersistence(0)
            interaction.SetCurrentInteractionMode(interaction.ViewTransform)
            self._context.say("")
            self._context.display.show_result()
        if has_changed:
            self._changed()
