"""Apply, Cancel and live updates."""

import time
from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from mrfreg.config.settings import LINEAR_MODELS
from mrfreg.errors import InputError
from mrfreg.transforms.plain import PlainTransform
from mrfreg.worker import protocol
from MRFRegistrationLib import dependencies, record, results
from MRFRegistrationLib.client import Call
from MRFRegistrationLib.nodes import dicom, space
from MRFRegistrationLib.panel.context import Context, show
from MRFRegistrationLib.panel.plot import energy_plot
from MRFRegistrationLib.selection import OUTPUTS

_SETTLE_MS = 40
_PLOT_SECONDS = 0.25
_OTHER_PATIENT = _("These two scans have different DICOM patient IDs. Register them all the same?")


class Running:
    def __init__(self, context: Context, finished: Callable[[], None]) -> None:
        self._context, self._state, self._ui, self._finished = context, context.state, context.ui, finished
        self._installation: dependencies.Installation | None = None
        self._confirmed: tuple[Any, Any] | None = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        context.on(self._timer, "timeout()", self._apply_if_possible)
        context.on(self._ui.apply, "clicked()", self.apply)
        context.on(self._ui.cancel, "clicked()", self.cancel)
        context.on(self._ui.stop_and_keep, "clicked()", self._stop)
        context.on(self._ui.install_from_folder, "clicked()", self._install_from_folder)

    def refresh(self) -> None:
        problem, is_busy = self._state.selection.problem(), self._context.call is not None or self._is_installing
        self._ui.apply.enabled = not problem and not is_busy
        self._ui.cancel.enabled, self._ui.stop_and_keep.enabled = is_busy, self._context.is_registering
        self._ui.progress.visible = is_busy
        self._ui.install_from_folder.visible = not dependencies.are_present() and not is_busy
        show(self._ui.reason, "" if self._context.is_pairing else problem or "")
        show(self._ui.doubts, "" if self._context.is_registering else "\n".join(self._warnings()), warning=True)

    def _warnings(self) -> list[str]:
        selection = self._state.selection
        if selection.transform is not None and (problem := record.mismatch(selection.transform, selection)):
            return [problem]
        known = record.current(selection)
        warnings = [_("Doubtful. {doubt}").format(doubt=doubt) for doubt in known.doubts or ()]
        is_nudging = not (self._ui.steer_section.collapsed or self._ui.nudge_section.collapsed)
        if known.is_edited and not is_nudging and (selection.field is not None or selection.warped is not None):
            warnings.append(
                _(
                    "The transform has been edited, so the resampled volume and the field no longer match it. "
                    "Keep the correction to renew them."
                )
            )
        return warnings

    def warm_up(self) -> None:
        if dependencies.are_present() and not self._context.worker.is_running:
            self._context.worker.submit(Call(protocol.WarmUp()))

    def changed(self, always: bool = False) -> None:
        """The run in flight is out of date. With live updates on, or `always`, another starts.

        It starts at once after a lone change, and otherwise when the changes settle, as while a slider is dragged.
        """
        if self._context.runs_group:
            return
        is_live, is_lone = always or self._state["live"], not (self._context.call or self._timer.active)
        if self._context.call:
            self._context.cancel("" if is_live else _("The run was cancelled, because its inputs or settings changed."))
            if not is_live:
                self._context.display.show_result()
        if is_live:
            self._timer.start(0 if is_lone else _SETTLE_MS)

    def apply(self) -> None:
        selection, settings = self._state.selection, self._state.settings
        pair = selection.fixed.GetID(), selection.moving.GetID()
        is_other_patient = settings.subjects == "same" and dicom.are_different_patients(
            selection.fixed, selection.moving
        )
        if pair != self._confirmed and is_other_patient:
            if not slicer.util.confirmOkCancelDisplay(_OTHER_PATIENT):
                return
            self._confirmed = pair
        if not dependencies.are_present():
            self._install(None, self._apply_if_possible)
            return
        curves: dict[str, list[float]] = {}
        began = plotted = time.monotonic()
        preview: PlainTransform | None = None

        def follow(event: protocol.Progressed) -> None:
            nonlocal preview
            preview = event.preview or preview
            if event.energy is not None:
                curves.setdefault(event.stage, []).append(event.energy)

        def redraw() -> None:
            nonlocal plotted, preview
            if preview:
                self._context.display.preview(preview)
                preview = None
            if curves and time.monotonic() > plotted + _PLOT_SECONDS:
                self._ui.plot.text, plotted = energy_plot(curves), time.monotonic()

        def finish(reply: protocol.Registered) -> None:
            self._ui.plot.text = energy_plot(curves) if curves else ""
            self.store(reply.transform, reply.outputs, results.record_of(reply))
            is_nested = bool(space.parents(selection.moving, self._state.selection.skipped))
            note = (
                _(" To move the moving volume itself, put its parent transform under the result.") if is_nested else ""
            )
            self._context.say(
                _("Finished in {seconds:.1f} s. Look at the result before you rely on it.{note}").format(
                    seconds=time.monotonic() - began, note=note
                )
            )
            self._finished()

        request = selection.registration(
            settings, *self.wanted(settings.model), previews=True, tolerances=self._state["tolerances"]
        )
        self._context.start(request, _("Starting"), finish, follow, redraw)

    def again(self) -> None:
        """After a correction, whether or not updates are live."""
        self.changed()
        self._timer.stop()
        if problem := self._state.selection.problem():
            raise InputError(problem)
        self.apply()

    def when_installed(self, action: Callable[[], None]) -> None:
        action() if dependencies.are_present() else self._install(None, action)

    def wanted(self, model: str) -> tuple[bool, bool]:
        """Whether to make the field and the resampled volume. Outputs that exist are always kept in agreement."""
        state = self._state
        field = state["field"] is not None or (state["makes_field"] and model not in LINEAR_MODELS)
        return field, state["warped"] is not None or state["makes_warped"]

    def store(self, transform: PlainTransform, outputs: protocol.Outputs, known: record.Record) -> None:
        selection = results.with_outputs(self._state.selection, bool(outputs.field), bool(outputs.warped))
        if problem := selection.problem():
            raise InputError(problem)
        for key in OUTPUTS:
            self._state[key] = getattr(selection, key)
        results.store(selection, transform, outputs, known)
        self._context.display.show_result()

    def cancel(self) -> None:
        self.halt()
        self._context.say(_("Cancelled. The outputs were not changed."))
        self._context.display.show_result()

    def halt(self) -> None:
        self._timer.stop()
        self._context.cancel()
        if self._installation and self._is_installing:
            self._installation.abandon()

    @property
    def _is_installing(self) -> bool:
        return self._installation is not None and self._installation.is_running

    def _apply_if_possible(self) -> None:
        if not self._state.selection.problem() and not self._is_installing:
            self.apply()

    def _stop(self) -> None:
        if self._context.call:
            self._context.worker.stop(self._context.call)

    def _install_from_folder(self) -> None:
        if wheels := qt.QFileDialog.getExistingDirectory(
            self._ui.install_from_folder, _("The folder of downloaded packages")
        ):
            self._install(wheels, self._apply_if_possible)

    def _install(self, wheels: str | None, then: Callable[[], None]) -> None:
        def finished() -> None:
            if self._installation and self._installation.problem:
                raise InputError(self._installation.problem)
            self._context.say(_("Installed."))
            self.warm_up()
            then()

        if slicer.util.confirmOkCancelDisplay(dependencies.CONSENT):
            self._installation = dependencies.Installation(wheels, self._context.guarded(finished))
            self._context.say(_("Installing the packages, which takes a minute or so…"))
