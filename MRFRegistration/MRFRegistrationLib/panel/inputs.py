"""The node selectors and plain options, kept in step with the state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from mrfreg.config.settings import OUTPUT_GRIDS
from mrfreg.image.kinds import Kind
from MRFRegistrationLib import practice
from MRFRegistrationLib.nodes import segments, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.context import Context, offer
from MRFRegistrationLib.panel.state import NODES
from MRFRegistrationLib.selection import ALL_PAIRED, ONE_NAMED, OUTPUTS

_ROLES = ("fixed", "moving")
_CHECK_BOXES = ("live", "makes_field", "makes_warped", "checks_reverse", "identifies", "advanced")
_RESEARCH = ("stiffness_map", "layers", "prior")
_ONLY_FOR = {"layers": ("mesh",)} | dict.fromkeys(("rigid", "held", "stiffness_map"), ("bspline",))
_MASK_USES = {False: _("Focus here"), True: _("Ignore this")}
_STEERING = {
    "start",
    "rigid",
    "ignored",
    "held",
    "guiding",
    "stiffness_map",
    "layers",
    *(f"{role}{part}" for role in _ROLES for part in ("", "_mask", "_segment", "_mask_ignored", "_points")),
}


class Inputs:
    def __init__(self, context: Context, changed: Callable[[], None]) -> None:
        """`changed` is called when something changes that the result depends on."""
        self._context, self._state, self._ui, self._changed = context, context.state, context.ui, changed
        for key in NODES:
            getattr(self._ui, key).setMRMLScene(slicer.mrmlScene)
            context.on(getattr(self._ui, key), "currentNodeChanged(vtkMRMLNode*)", partial(self._select, key), True)
        for key in _CHECK_BOXES:
            context.on(getattr(self._ui, key), "toggled(bool)", partial(self._set, key), True)
        for key in self._choices():
            context.on(getattr(self._ui, key), "currentIndexChanged(int)", partial(self._choose, key), True)
        context.on(self._ui.practise, "clicked()", self._practise)

    def refresh(self) -> None:
        for key in NODES:
            getattr(self._ui, key).setCurrentNode(self._state[key])
        for key in _CHECK_BOXES:
            getattr(self._ui, key).checked = self._state[key]
        for key, choices in self._choices().items():
            offer(getattr(self._ui, key), choices, self._state[key])
        for role in _ROLES:
            getattr(self._ui, f"{role}_segment").visible = len(self._segments(role)) > 1
            getattr(self._ui, f"{role}_mask_ignored").enabled = self._state[f"{role}_mask"] is not None
        self._ui.practise.visible = self._state["fixed"] is None or self._state["moving"] is None
        self._ui.research_inputs.visible = self._state["advanced"] or any(self._state[key] for key in _RESEARCH)
        model = self._state.settings.model
        for key, models in _ONLY_FOR.items():  # one that is chosen stays enabled, so that it can be cleared
            getattr(self._ui, key).enabled = model in models or self._state[key] is not None
        self._ui.guiding.enabled = len(self._guides()) > 1

    def _choices(self) -> dict[str, dict[Any, str]]:
        fixed, moving = (role if self._state[role] is None else self._state[role].GetName() for role in _ROLES)
        choices: dict[str, dict[Any, str]] = {
            "grid": OUTPUT_GRIDS,
            "guiding": self._guides(),
            "carries_inverse": {
                False: _("From {moving} to {fixed}").format(moving=moving, fixed=fixed),
                True: _("From {fixed} to {moving}").format(fixed=fixed, moving=moving),
            },
        }
        for role in _ROLES:
            choices |= {f"{role}_mask_ignored": _MASK_USES, f"{role}_segment": self._segments(role)}
        return choices

    def _guides(self) -> dict[str, str]:
        selection = self._state.selection
        if selection.fixed_contours is None or selection.moving_contours is None:
            return {"": _("None: first choose contours in Check")}
        named = {ONE_NAMED + name: name for name in selection.paired_names()}
        return {"": _("None"), ALL_PAIRED: _("All that are on both scans")} | named

    def suggest_pair(self) -> None:
        """With just two scans in the scene and none chosen: a CT as the fixed one, or else the first."""
        scans = [
            node
            for node in map(self._ui.fixed.nodeFromIndex, range(self._ui.fixed.nodeCount()))
            if volumes.corners(node)
        ]
        if len(scans) == 2 and self._state["fixed"] is None and self._state["moving"] is None:
            self._use_pair(*sorted(scans, key=lambda node: volumes.kind_of(node) is not Kind.CT))

    def _practise(self) -> None:
        ct, mr, head = practice.add_phantom(0.0, np.zeros(3))
        practice.add_tumour(mr, head)
        self._use_pair(ct, mr)
        self._context.say(_("A synthetic CT and MR were added and chosen. Choose a job and press Apply."))

    def _use_pair(self, fixed: Node, moving: Node) -> None:
        self._select("fixed", fixed)
        self._select("moving", moving)

    def _segments(self, role: str) -> dict[str, str]:
        mask = self._state[f"{role}_mask"]
        return {"": _("All segments")} | (
            segments.names(mask) if mask is not None and mask.IsA("vtkMRMLSegmentationNode") else {}
        )

    def _choose(self, key: str, index: int) -> None:
        self._set(key, list(self._choices()[key])[index])

    def _select(self, key: str, node: Node) -> None:
        if node == self._state[key]:
            return
        if key in _ROLES and self._state[key] is not None:
            self.release(key)
        if key.endswith("_mask"):
            self._state[key.replace("mask", "segment")] = ""
        if key == "carried" and node is not None and (role := self._state.owner(node)):
            self._state["carries_inverse"] = role == "fixed"
        self._set(key, node)
        if key == "moving_contours" and node is not None and self._state.has_result:
            self._ui.exported.check(node)
        if key in (*_ROLES, "transform", "start", "moving_contours"):
            self._context.display.show_result()

    def release(self, role: str) -> None:
        """What belonged to the last volume must not steer the next, nor be overwritten by its results."""
        self._context.display.forget_moving()
        paired = [f"{either}_{part}" for either in _ROLES for part in ("points", "check_points", "contours")]
        for key in (
            f"{role}_mask",
            "start",
            *paired,
            *(("rigid", "ignored", "held", "stiffness_map", "layers") if role == "fixed" else ()),
            *OUTPUTS,
        ):
            self._state[key] = None
        self._state["guiding"], self._state["identifies"] = "", False
        for node in self._ui.exported.checkedNodes():
            self._ui.exported.uncheck(node)
        if role == "fixed":
            self._state["prior"] = ""

    def _set(self, key: str, value: Any) -> None:
        self._state[key] = value
        is_guide = key.endswith("_contours") and self._state["guiding"]
        if key.endswith("_contours") and self._state["guiding"] not in self._guides():
            self._state["guiding"] = ""
        if key in _STEERING or is_guide or (key == "live" and value):
            self._changed()
