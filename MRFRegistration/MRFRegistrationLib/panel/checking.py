"""Looking at the result, measuring it, and accepting or rejecting it."""

from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import qt
import slicer

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.evaluation.report_rows import report_rows
from mrfreg.worker import protocol
from MRFRegistrationLib import record
from MRFRegistrationLib.panel.context import Context, offer, show
from MRFRegistrationLib.panel.watch import Watch

VIEWS = {
    "blend": "Blend",
    "flicker": "Flicker",
    "checkerboard": "Checkerboard",
    "edges": "Moving edges on the fixed scan",
    "subtraction": "Subtraction (red: moving is brighter)",
    "deformation_grid": "Deformation grid",
    "jacobian": "Jacobian (red: larger in the moving scan)",
    "uncertainty": "Uncertainty (green: 1 mm or less, yellow: 2.5 mm, red: 4 mm or more)",
}
FLICKER_MS = 500


class Checking:
    def __init__(self, context: Context) -> None:
        self._context, self._state, self._ui = context, context.state, context.ui
        self._flicker, self._shows_moving = qt.QTimer(), False
        self._shown_verdict: dict[str, Any] | None = None
        self._flicker.connect("timeout()", self._flip)
        self._transform = Watch(
            [slicer.vtkMRMLTransformableNode.TransformModifiedEvent], context.guarded(self._recheck)
        )
        context.on(self._ui.view, "activated(int)", self._choose_view, True)
        context.on(self._ui.opacity, "valueChanged(int)", self._fade, True)
        context.on(self._ui.measure, "clicked()", partial(self._evaluate, None))
        context.on(self._ui.save_report, "clicked()", self._save_report)
        context.on(self._ui.accept_result, "clicked()", partial(self._judge, True))
        context.on(self._ui.reject_result, "clicked()", partial(self._judge, False))
        context.on(self._ui.comment, "editingFinished()", self._comment)

    def refresh(self) -> None:
        state, ui = self._state, self._ui
        if self._transform.follow(state["transform"]):
            self._recheck()
        offer(ui.view, VIEWS, state["view"])
        ui.opacity.value = state["opacity"]
        ui.opacity.enabled = state["view"] == "blend" and None not in (state["fixed"], state["moving"])
        for widget in (ui.view, ui.measure, ui.save_report, ui.accept_result, ui.reject_result):
            widget.enabled = state.has_result and self._context.call is None
        if state["view"] != "flicker" or not state.has_result:
            self._flicker.stop()
        known = record.current(state.selection)
        show(ui.figures, figures_table(known.figures) if known.figures else "")
        if known.verdict != self._shown_verdict:
            self._shown_verdict, ui.comment.text = known.verdict, (known.verdict or {}).get("comment", "")
        ui.verdict.text = (
            "Not accepted or rejected."
            if not known.verdict
            else "Accepted."
            if known.verdict["accepted"]
            else "Rejected."
        )

    def pause(self) -> None:
        if self._flicker.active:
            self._flicker.stop()
            self._context.display.set_opacity(self._state["opacity"] / 100)

    def cleanup(self) -> None:
        self._flicker.stop()
        self._transform.follow()

    def show_view(self) -> None:
        view, display = self._state["view"], self._context.display
        display.show_result()
        if view == "flicker":
            self._flicker.start(FLICKER_MS)
        elif view == "deformation_grid" and self._state.has_result:
            display.show_grid()
        elif view != "blend" and self._state.has_result:
            request = protocol.DrawView(*self._state.selection.result(), view)
            self._context.start(request, "Drawing", partial(display.show_picture, view))

    def _recheck(self) -> None:
        """Drops the verdict and the figures if they are no longer about this transform."""
        if self._state["transform"] is not None:
            record.forget_if_edited(self._state["transform"])

    def _choose_view(self, index: int) -> None:
        self._state["view"] = list(VIEWS)[index]
        self.show_view()

    def _fade(self, percent: int) -> None:
        self._state["opacity"] = percent
        self._context.display.set_opacity(percent / 100)

    def _flip(self) -> None:
        self._shows_moving = not self._shows_moving
        self._context.display.set_opacity(float(self._shows_moving))

    def _judge(self, accepted: bool) -> None:
        if not self._context.display.shows_result:
            self._ui.flick.checked = False
            self._context.display.show_result()
            raise InputError("The views were showing another transform. Look at this one, and then decide.")
        self._record_verdict(accepted)

    def _comment(self) -> None:
        if self._state.has_result and (verdict := record.current(self._state.selection).verdict):
            self._record_verdict(verdict["accepted"])

    def _record_verdict(self, accepted: bool) -> None:
        selection, verdict = self._state.selection, {"accepted": accepted, "comment": self._ui.comment.text}
        record.write(selection.transform, replace(record.current(selection), verdict=verdict), selection)

    def _save_report(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(
            self._ui.save_report, "Folder for report.html and report.json"
        ):
            is_taken = any((Path(folder) / name).exists() for name in ("report.html", "report.json"))
            if not is_taken or slicer.util.confirmOkCancelDisplay("That folder already has a report. Replace it?"):
                self._evaluate(folder)

    def _evaluate(self, folder: str | None) -> None:
        selection, known = self._state.selection, record.current(self._state.selection)
        settings = Settings().changed(known.settings) if known.settings else None
        request = protocol.Evaluate(
            *selection.result(),
            selection.guidance(),
            selection.checks(),
            guided_by=known.figures["guided_by"] if known.figures else [],
            settings=settings,
            doubts=known.doubts,
            verdict=protocol.Verdict(**known.verdict) if known.verdict else None,
            reverse_settings=(settings or self._state.settings) if self._state["checks_reverse"] else None,
            report_folder=folder,
            used=known.figures.get("used", {}) if known.figures else {},
        )
        digest = record.digest(selection.transform)

        def finish(reply: protocol.Evaluated) -> None:
            if self._state["transform"] != selection.transform or record.digest(selection.transform) != digest:
                raise InputError("The transform changed while it was being measured: measure again.")
            measured = replace(record.current(selection), doubts=reply.doubts, figures=reply.metrics)
            record.write(selection.transform, measured, selection)
            self._context.say("Saved report.html and report.json." if folder else "")

        self._context.start(request, "Measuring", finish)


def figures_table(figures: Metrics) -> str:
    rows = []
    for row in report_rows(figures):
        outside = ""
        if row.within is False:
            outside = f' <b style="color:#c62828">outside the usual tolerance ({escape(row.tolerance)})</b>'
        rows.append(f"<tr><td>{escape(row.what)}</td><td>{escape(row.value)}{outside}</td></tr>")
    return f'<table cellpadding="3">{"".join(rows)}</table>'
