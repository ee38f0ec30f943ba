"""Moving a rigid result by hand, and keeping that without registering again."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from slicer.i18n import tr as _

from mrfreg.phantom import rigid_motion
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.plain import PlainTransform
from mrfreg.worker import protocol
from MRFRegistrationLib import record
from MRFRegistrationLib.nodes import space, transforms, volumes
from MRFRegistrationLib.panel import slice_views
from MRFRegistrationLib.panel.checking import Checking
from MRFRegistrationLib.panel.context import Context, show
from MRFRegistrationLib.panel.running import Running

_BUTTONS = (
    ("right", "left"), ("anterior", "posterior"), ("inferior", "superior"),
    ("pitch_back", "pitch"), ("yaw_back", "yaw"), ("roll_back", "roll"),
)  # fmt: skip
"""Along L, P and S and then about them, each backwards and forwards."""
BY_HAND = "a correction by hand"


class Nudging:
    def __init__(self, context: Context, running: Running, checking: Checking, kept: Callable[[], None]) -> None:
        self._context, self._state, self._ui = context, context.state, context.ui
        self._running, self._checking, self._kept = running, checking, kept
        for axis, names in enumerate(_BUTTONS):
            for sign, name in zip((-1, 1), names, strict=True):
                context.on(
                    getattr(self._ui, f"nudge_{name}"), "clicked()", partial(self._nudge, sign * np.eye(6)[axis])
                )
        context.on(self._ui.drag_result, "toggled(bool)", self._drag, True)
        context.on(self._ui.keep_correction, "clicked()", self._keep)

    def refresh(self) -> None:
        node, is_idle = self._state["transform"], self._state.has_result and self._context.call is None
        is_drawing = self._context.call is not None and isinstance(self._context.call.request, protocol.DrawView)
        can_move = (is_idle or is_drawing) and bool(node.IsLinear())
        for name in (name for names in _BUTTONS for name in names):
            getattr(self._ui, f"nudge_{name}").enabled = can_move
        self._ui.drag_result.enabled, self._ui.drag_result.checked = can_move, transforms.has_handles(node)
        is_edited = can_move and record.current(self._state.selection).is_edited
        self._ui.keep_correction.enabled = is_edited
        self._ui.undo_correction.enabled = is_edited and self._state["run_b"] is not None
        show(self._ui.correction, self._total() if self._ui.undo_correction.enabled else "")

    def _total(self) -> str:
        corners = volumes.corners(self._state["fixed"])
        apart_mm = transforms.apart_mm(self._state["transform"], self._state["run_b"], corners).mean()
        return str(_("Moved by {mm:.1f} mm on average, and not yet kept.").format(mm=apart_mm))

    def hide_handles(self) -> None:
        if transforms.has_handles(self._state["transform"]):
            transforms.show_handles(self._state["transform"], False)

    def _nudge(self, direction: Array) -> None:
        """Moves the moving scan as it is shown. It turns about the point where the views cross."""
        centre, now = space.SIGNS * slice_views.crossing(), transforms.exact(self._state["transform"])
        assert now
        motion = rigid_motion(tuple(self._ui.nudge_degrees.value * direction[3:]), (0, 0, 0))
        motion[:3, 3] = centre - motion[:3, :3] @ centre + self._ui.nudge_mm.value * direction[:3]
        transforms.fill(self._state["transform"], PlainTransform(now.matrix @ np.linalg.inv(motion)))
        self._checking.show_view()

    def _drag(self, is_on: bool) -> None:
        if is_on:
            self._state["view"] = "blend"  # the others are drawn once, and would not follow
            to_moving = self._state["transform"].GetTransformFromParent()
            self._state["transform"].SetCenterOfTransformation(
                to_moving.TransformPoint(slice_views.crossing().tolist())
            )
        transforms.show_handles(self._state["transform"], is_on)
        self._context.display.show_result()
        self._context.say(_("Drag the handles in the views, then keep the correction.") if is_on else "")

    def _keep(self) -> None:
        self.hide_handles()
        selection = self._state.selection
        scans, transform = selection.result()
        digest, evaluation = (
            record.digest(selection.transform),
            replace(self._checking.evaluation(), guided_by=[BY_HAND]),
        )

        def renew(checked: protocol.Evaluated) -> None:
            wanted = selection.wanted(*self._running.wanted("rigid"))
            self._context.start(
                protocol.MakeOutputs(scans, transform, wanted), _("Renewing the outputs"), partial(finish, checked)
            )

        def finish(checked: protocol.Evaluated, outputs: protocol.Outputs) -> None:
            self._checking.require_unchanged(selection.transform, digest)
            self._running.store(transform, outputs, record.Record(None, checked.doubts, checked.metrics))
            self._context.say(_("The correction was kept. Look at the result before you rely on it."))
            self._kept()

        self._context.start(evaluation, _("Checking the correction"), renew)
