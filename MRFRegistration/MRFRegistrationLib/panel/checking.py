"""Looking at the result, and measuring it."""

from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.evaluation.report_rows import report_rows
from mrfreg.evaluation.verdict import TOLERANCES, Verdict
from mrfreg.worker import protocol
from MRFRegistrationLib import record
from MRFRegistrationLib.nodes import dicom
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.context import Context, offer, show
from MRFRegistrationLib.panel.watch import Watch
from MRFRegistrationLib.selection import Selection

VIEWS = {
    "blend": _("Blend"),
    "flicker": _("Flicker"),
    "checkerboard": _("Checkerboard"),
    "edges": _("Moving edges on the fixed scan"),
    "subtraction": _("Subtraction (red: moving is brighter)"),
    "deformation_grid": _("Deformation grid"),
    "jacobian": _("Jacobian: change of volume (red: larger in the moving scan)"),
    "uncertainty": _("Uncertainty (green: 1 mm or less, yellow: 2.5 mm, red: 4 mm or more)"),
}
FLICKER_MS = 500


class Checking:
    def __init__(self, context: Context) -> None:
        self._context, self._state, self._ui = context, context.state, context.ui
        self._flicker, self._shows_moving = qt.QTimer(), False
        self._flicker.connect("timeout()", self._flip)
        self._transform = Watch(
            [slicer.vtkMRMLTransformableNode.TransformModifiedEvent], context.guarded(self._recheck)
        )
        context.on(self._ui.view, "activated(int)", self._choose_view, True)
        context.on(self._ui.opacity, "valueChanged(int)", self._fade, True)
        context.on(self._ui.measure, "clicked()", partial(self._evaluate, None))
        context.on(self._ui.save_report, "clicked()", self._save_report)
        self._tolerances = {key: self._add_tolerance(key, title) for key, title in TOLERANCES.items()}

    def refresh(self) -> None:
        state, ui = self._state, self._ui
        if self._transform.follow(state["transform"]):
            self._recheck()
        offer(ui.view, VIEWS, state["view"])
        ui.opacity.value = state["opacity"]
        ui.opacity.enabled = state["view"] == "blend" and None not in (state["fixed"], state["moving"])
        for widget in (ui.view, ui.measure, ui.save_report):
            widget.enabled = state.has_result and self._context.call is None
        if state["view"] != "flicker" or not state.has_result:
            self._flicker.stop()
        known = record.current(state.selection)
        show(ui.figures, figures_table(known.figures) if known.figures else "")
        for key, editor in self._tolerances.items():
            editor.value = state["tolerances"].get(key, 0.0)
        words, is_bad = _summary(known) if state.has_result and not self._context.is_registering else ("", False)
        show(ui.summary, words, is_bad)

    def remeasure(self) -> None:
        if self._state.has_result and self._context.call is None and not self._state.selection.check_problem():
            self._evaluate(None)

    def _add_tolerance(self, key: str, title: str) -> Any:
        def edit(value: float) -> None:
            self._state["tolerances"] = {k: v for k, v in (self._state["tolerances"] | {key: value}).items() if v}
            self.remeasure()

        editor = qt.QDoubleSpinBox()
        editor.maximum, editor.singleStep, editor.suffix = (1.0, 0.05, "") if key == "dice" else (1000.0, 0.5, " mm")
        editor.specialValueText, editor.keyboardTracking = _("Usual"), False
        self._ui.tolerance_form.layout().addRow(f"{title}:", editor)
        self._context.on(editor, "valueChanged(double)", edit, True)
        return editor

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
            self._context.start(request, _("Drawing"), partial(display.show_picture, view))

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

    def _save_report(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(
            self._ui.save_report, _("Folder for report.html and report.json")
        ):
            is_taken = any((Path(folder) / name).exists() for name in ("report.html", "report.json"))
            if not is_taken or slicer.util.confirmOkCancelDisplay(_("That folder already has a report. Replace it?")):
                self._evaluate(folder)

    def evaluation(self) -> protocol.Evaluate:
        state = self._state
        selection, known = state.selection, record.current(state.selection)
        settings = Settings().changed(known.settings) if known.settings else None
        named = {"Fixed scan": selection.fixed, "Moving scan": selection.moving} if state["identifies"] else {}
        scans, transform = selection.result()
        return protocol.Evaluate(
            scans,
            transform,
            selection.guidance(),
            selection.checks(state["tolerances"]),
            guided_by=known.figures["guided_by"] if known.figures else [],
            settings=settings,
            doubts=known.doubts,
            verdict=Verdict(**known.verdict) if known.verdict else None,
            reverse_settings=(settings or state.settings) if state["checks_reverse"] else None,
            report_folder=None,
            used=known.figures.get("used", {}) if known.figures else {},
            identity={what: dicom.identifying_words(node) for what, node in named.items()},
        )

    def require_unchanged(self, node: Node, digest: str) -> None:
        if self._state["transform"] != node or record.digest(node) != digest:
            raise InputError(_("The transform changed while it was being measured: measure again."))

    def keep_figures(self, selection: Selection, digest: str, reply: protocol.Evaluated) -> None:
        self.require_unchanged(selection.transform, digest)
        measured = replace(record.current(selection), doubts=reply.doubts, figures=reply.metrics)
        record.write(selection.transform, measured, selection)

    def _evaluate(self, folder: str | None) -> None:
        selection, digest = self._state.selection, record.digest(self._state["transform"])

        def finish(reply: protocol.Evaluated) -> None:
            self.keep_figures(selection, digest, reply)
            self._context.say(_("Saved report.html and report.json.") if folder else "")

        self._context.start(replace(self.evaluation(), report_folder=folder), _("Measuring"), finish)


def _summary(known: record.Record) -> tuple[str, bool]:
    """The verdict of the checks, and whether it is bad."""
    if known.doubts is None or not known.figures:
        return _("This transform has not been checked: press Measure, or keep the correction."), True
    if known.doubts:
        return _("The result is doubtful, for the reason given above."), True
    if outside := [row.what for row in report_rows(known.figures) if row.within is False]:
        return _("Out of tolerance: {names}.").format(names="; ".join(outside)), True
    text = _("The checks raised no doubt, and found no place to distrust. Look at the views too.")
    if known.figures.get("regions"):
        text = _("The result as a whole raised no doubt. Click each of these places, and look at it.")
    if known.figures.get("one_patient") == "unconfirmed":
        text = _("Check that the scans are of one patient: neither patient IDs nor fine detail show it.") + " " + text
    return text, False


def figures_table(figures: Metrics) -> str:
    rows = []
    for row in report_rows(figures | {"regions": []}):
        outside = ""
        if row.within is False:
            outside = f' <b style="color:#c62828">outside the tolerance ({escape(row.tolerance)})</b>'
        rows.append(f"<tr><td>{escape(row.what)}</td><td>{escape(row.value)}{outside}</td></tr>")
    return f'<table cellpadding="3">{"".join(rows)}</table>'
