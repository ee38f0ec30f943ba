"""The runs made on the selected pair. Each is a hidden transform node with its record, saved with the scene."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from html import escape

import qt
import slicer
from slicer.i18n import tr as _

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.evaluation.report_rows import report_rows
from mrfreg.worker import protocol
from MRFRegistrationLib import record
from MRFRegistrationLib.nodes import transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.checking import FLICKER_MS
from MRFRegistrationLib.panel.context import Context, offer, show
from MRFRegistrationLib.panel.running import Running

MOST_RUNS = 20
_RUN, _NUMBER, _TITLE = "run", "MRFRegistration.Run", "MRFRegistration.Title"


class History:
    def __init__(self, context: Context, running: Running, restored: Callable[[], None]) -> None:
        self._context, self._state, self._ui = context, context.state, context.ui
        self._running, self._restored = running, restored
        self._flick, self._side = qt.QTimer(), "run_a"
        self._flick.connect("timeout()", self._flip)
        context.on(self._ui.run_a, "activated(int)", lambda index: self._choose("run_a", index), True)
        context.on(self._ui.run_b, "activated(int)", lambda index: self._choose("run_b", index), True)
        context.on(self._ui.flick, "toggled(bool)", self._toggle, True)
        context.on(self._ui.restore, "clicked()", self._restore)

    def runs(self) -> list[Node]:
        """Oldest first."""
        storage = self._state.storage
        every = [storage.GetNthNodeReference(_RUN, n) for n in range(storage.GetNumberOfNodeReferences(_RUN))]
        pair = [self._state[role] for role in ("fixed", "moving")]
        return [run for run in every if run is not None and None not in pair and record.scans(run) == pair]

    def add(self) -> None:
        """Keeps the result now in the output transform."""
        state, earlier = self._state, self.runs()
        number = 1 + (int(earlier[-1].GetAttribute(_NUMBER)) if earlier else 0)
        run = slicer.vtkMRMLTransformNode()
        run.SetName(f"Registration run {number} {uuid.uuid4().hex[:8]}")  # Slicer 5.10 saves it under this name
        run.SetHideFromEditors(True)
        slicer.mrmlScene.AddNode(run)
        plain, known = transforms.exact(state["transform"]), record.stored(state["transform"])
        assert plain
        transforms.fill(run, plain)
        record.write(run, known, state.selection)
        run.SetAttribute(_NUMBER, str(number))
        run.SetAttribute(_TITLE, f"{number}: {self._title(known)}")
        state.storage.AddNodeReferenceID(_RUN, run.GetID())
        state["run_a"], state["run_b"] = earlier[-1] if earlier else run, run
        for old in earlier[: max(0, len(earlier) + 1 - MOST_RUNS)]:
            slicer.mrmlScene.RemoveNode(old)

    def refresh(self) -> None:
        runs, ui = self.runs(), self._ui
        self._keep_measurements(runs)
        for side in ("run_a", "run_b"):
            offer(getattr(ui, side), {run: run.GetAttribute(_TITLE) for run in runs}, self._state[side])
        chosen = [self._state[side] for side in ("run_a", "run_b")]
        is_ready = all(run in runs for run in chosen) and self._state["fixed"].GetImageData() is not None
        ui.flick.enabled = ui.restore.enabled = is_ready and self._context.call is None
        if not ui.flick.enabled:
            self._flick.stop()
        ui.flick.checked = self._flick.active
        ui.flick.text = ui.flick.text if self._flick.active else _("Flick between A and B")
        show(ui.comparison, self._distance(*chosen) + _comparison(*map(record.stored, chosen)) if is_ready else "")

    def restore_latest(self) -> None:
        if runs := self.runs():
            self._state["run_a"] = runs[-1]
            self._restore()

    def _keep_measurements(self, runs: list[Node]) -> None:
        """What is measured after a run belongs to it too."""
        known = record.current(self._state.selection)
        for run in runs:
            if (kept := record.stored(run)).digest == known.digest and known.figures and kept.figures != known.figures:
                record.write(run, replace(kept, figures=known.figures), self._state.selection)

    def pause(self) -> None:
        if self._flick.active:
            self._toggle(False)

    def _distance(self, first: Node, second: Node) -> str:
        apart_mm = transforms.apart_mm(first, second, volumes.corners(self._state["fixed"]))
        mean, most = apart_mm.mean(), apart_mm.max()
        return f"<p>Over the middle of the fixed scan, A and B differ by {mean:.2f} mm, at most {most:.2f} mm.</p>"

    def _title(self, known: record.Record) -> str:
        if not known.settings:
            return "corrected by hand" + ", doubtful" * bool(known.doubts)
        state, settings = self._state, self._state.settings
        points = state["fixed_points"].GetNumberOfDefinedControlPoints() if state["fixed_points"] is not None else 0
        parts = [
            state["preset"],
            f"stiffness {settings.stiffness:g}" if settings.deforms else settings.model,
        ]
        if any(state[key] is not None for key in ("fixed_mask", "moving_mask", "ignored")):
            parts.append("masked")
        if state["start"] is not None:
            parts.append("own start")
        if points:
            parts.append("1 point pair" if points == 1 else f"{points} point pairs")
        if state["guiding"]:
            parts.append("guided by contours")
        if known.doubts:
            parts.append("doubtful")
        return ", ".join(parts)

    def _choose(self, side: str, index: int) -> None:
        self._state[side] = self.runs()[index]

    def _toggle(self, is_on: bool) -> None:
        if is_on:
            self._flick.start(FLICKER_MS)
            self._flip()
        else:
            self._flick.stop()
            self._context.display.show_result()

    def _flip(self) -> None:
        self._side = "run_b" if self._side == "run_a" else "run_a"
        self._context.display.show_under(self._state[self._side])
        self._ui.flick.text = _("Showing {upper}; press to stop").format(upper=self._side[-1].upper())

    def _restore(self) -> None:
        run, selection = self._state["run_a"], self._state.selection
        if problem := record.mismatch(run, selection):
            raise InputError(problem)
        if record.stored(run).digest != record.digest(run):
            raise InputError(_("That run's transform was lost or changed when the scene was saved, so run it again."))
        known, scans = record.stored(run), selection.scans()
        settings = Settings().changed(known.settings) if known.settings else self._state.settings
        transform = transforms.read(run, scans.fixed.grid)

        def finish(outputs: protocol.Outputs) -> None:
            self._state.settings = settings
            self._running.store(transform, outputs, record.Record(known.settings, known.doubts, known.figures))
            self._context.say(_("Restored run {number} and its settings.").format(number=run.GetAttribute(_NUMBER)))
            self._restored()

        wanted = selection.wanted(*self._running.wanted(settings.model))
        self._context.start(protocol.MakeOutputs(scans, transform, wanted), _("Restoring"), finish)


def _comparison(first: record.Record, second: record.Record) -> str:
    """The settings and figures that differ."""
    settings = [known.settings or {} for known in (first, second)]
    figures = [
        {row.what: row.value for row in report_rows(known.figures | {"regions": []})} if known.figures else {}
        for known in (first, second)
    ]
    rows = [(key, value, settings[1].get(key)) for key, value in settings[0].items() if settings[1]]
    rows += [(what, figures[0].get(what, ""), figures[1].get(what, "")) for what in figures[0] | figures[1]]
    rows = [row for row in rows if row[1] != row[2]]
    cells = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table cellpadding="3"><tr><th></th><th align="left">A</th><th align="left">B</th></tr>{cells}</table>'
