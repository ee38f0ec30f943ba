"""The node selectors and plain options, kept in step with the state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import slicer

from mrfreg.config.settings import OUTPUT_GRIDS
from MRFRegistrationLib.nodes import segments
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.context import Context, offer
from MRFRegistrationLib.panel.state import NODES
from MRFRegistrationLib.selection import OUTPUTS

_ROLES = ("fixed", "moving")
_CHECK_BOXES = ("live", "makes_field", "makes_warped", "checks_reverse")
_MASK_USES = {False: "Focus here", True: "Ignore this"}
_STEERING = {
    "start",
    "rigid",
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

    def _choices(self) -> dict[str, dict[Any, str]]:
        fixed, moving = (role if self._state[role] is None else self._state[role].GetName() for role in _ROLES)
        choices: dict[str, dict[Any, str]] = {
            "grid": OUTPUT_GRIDS,
            "carries_inverse": {False: f"From {moving} to {fixed}", True: f"From {fixed} to {moving}"},
        }
        for role in _ROLES:
            choices |= {f"{role}_mask_ignored": _MASK_USES, f"{role}_segment": self._segments(role)}
        return choices

    def _segments(self, role: str) -> dict[str, str]:
        mask = self._state[f"{role}_mask"]
        return {"": "All segments"} | (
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
        if key == "carried" and node is not None and (role := self._owner(node)):
            self._state["carries_inverse"] = role == "fixed"
        self._set(key, node)
        if key in (*_ROLES, "transform", "start"):
            self._context.display.show_result()

    def _owner(self, node: Node) -> str | None:
        """The scan that a node is known to have been drawn on."""
        is_segmentation = node.IsA("vtkMRMLSegmentationNode")
        drawn_on = node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()) if is_segmentation else None
        for role in _ROLES:
            known = [self._state[role + part] for part in ("", "_mask", "_points", "_check_points", "_contours")]
            if node in known or (drawn_on is not None and drawn_on == known[0]):
                return role
        return None

    def release(self, role: str) -> None:
        """What belonged to the last volume must not steer the next, nor be overwritten by its results."""
        self._context.display.forget_moving()
        paired = [f"{either}_{part}" for either in _ROLES for part in ("points", "check_points", "contours")]
        for key in (
            f"{role}_mask",
            "start",
            *paired,
            *(("rigid", "stiffness_map", "layers") if role == "fixed" else ()),
            *OUTPUTS,
        ):
            self._state[key] = None
        if role == "fixed":
            self._state["prior"] = ""

    def _set(self, key: str, value: Any) -> None:
        self._state[key] = value
        if key in _STEERING or (key == "live" and value):
            self._changed()
