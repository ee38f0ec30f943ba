"""The Groups section: a task, and just the rows that it needs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from mrfreg.config import presets
from mrfreg.config.settings import ATLAS_METHODS, SCHEMES, Settings
from MRFRegistrationLib import group_tasks
from MRFRegistrationLib.panel.context import Context, offer, show

_TASKS = {
    "sequence": (_("Register a sequence"), "sequence", "reference", "contours", "drawn_on", "settings"),
    "congeal": (_("Align a group of volumes to one another"), "volumes", "settings", "scheme"),
    "join": (_("Add volumes to an aligned group"), "volumes", "template"),
    "build_atlas": (_("Build an atlas"), "volumes", "labels", "settings", "with_scans"),
    "segment": (_("Segment with an atlas"), "volumes", "method"),
    "stitch": (_("Stitch MR stations"), "volumes", "settings"),
    "batch": (_("Run a table of pairs"), "settings"),
}
_ROWS = {row for task in _TASKS.values() for row in task[1:]}
_PRESETS = {
    "congeal": "group",
    "build_atlas": "group",
    "stitch": "stitching",
    "sequence": "general",
    "batch": "general",
}
_MODELS = {"affine": _("Affine"), "rigid": _("Rigid"), "similarity": _("Similarity"), "bspline": _("Deformable")}
_LISTS, _NUMBERS = ("group_volumes", "group_labels"), ("group_reference", "group_drawn_on")


class Groups:
    def __init__(self, context: Context, when_installed: Callable[[Callable[[], None]], None]) -> None:
        self._context, self._state, self._ui = context, context.state, context.ui
        for key in _LISTS:
            getattr(self._ui, key).setMRMLScene(slicer.mrmlScene)
        for key in self._choices():
            context.on(getattr(self._ui, key), "currentIndexChanged(int)", partial(self._choose, key), True)
        for key in _NUMBERS:
            context.on(getattr(self._ui, key), "valueChanged(int)", partial(self._state.__setitem__, key), True)
        context.on(self._ui.run_group, "clicked()", lambda: when_installed(self._run))
        context.on(self._ui.save_group_report, "clicked()", self._save_report)
        show(self._ui.group_doubts, "")
        self.report_page = ""

    def refresh(self) -> None:
        for key, choices in self._choices().items():
            offer(getattr(self._ui, key), choices, self._chosen(key))
        for key in _NUMBERS:
            getattr(self._ui, key).value = self._state[key]
        needed = _TASKS[self._chosen("group_task")][1:]
        for row in _ROWS:
            for name in (f"group_{row}", f"group_{row}_caption"):
                getattr(self._ui, name).visible = row in needed
        self._ui.save_group_report.visible = bool(self.report_page)
        self._ui.run_group.enabled = self._context.call is None

    def _choices(self) -> dict[str, dict[Any, str]]:
        task = self._state["group_task"]
        usual = _MODELS if task == "congeal" else {"usual": _("The usual ones for this task")}
        return {
            "group_task": {key: entry[0] for key, entry in _TASKS.items()},
            "group_settings": usual | {"panel": _("The preset and tweaks above")},
            "group_scheme": SCHEMES,
            "group_method": {"": _("The best that the atlas allows")} | ATLAS_METHODS,
            "group_with_scans": {True: _("Keep them in the atlas, for fusion"), False: _("Leave them out")},
        }

    def _chosen(self, key: str) -> Any:
        choices = self._choices()[key]
        return self._state[key] if self._state[key] in choices else next(iter(choices))

    def _choose(self, key: str, index: int) -> None:
        self._state[key] = list(self._choices()[key])[index]

    def _settings(self) -> Settings:
        if (chosen := self._chosen("group_settings")) == "panel":
            return self._state.settings
        return presets.resolve(_PRESETS[self._chosen("group_task")], model=chosen if chosen in _MODELS else None)

    def _run(self) -> None:
        def finish(reply: Any) -> None:
            assert task
            made = task.finish(reply)
            self.report_page = made.report_page
            self._context.say(_("{words} Look at the result before you rely on it.").format(words=made.words))
            show(
                self._ui.group_doubts,
                "\n".join(_("Doubtful. {doubt}").format(doubt=doubt) for doubt in made.doubts),
                warning=True,
            )
            if made.shown is not None:
                self._context.display.show_alone(made.shown)

        if task := self._task():
            show(self._ui.group_doubts, "")
            self._context.start(task.request, _("Starting"), finish)
            self._context.group_call = self._context.call

    def _save_report(self) -> None:
        if name := qt.QFileDialog.getSaveFileName(
            self._ui.run_group, _("Save the report"), "report.html", _("Pages (*.html)")
        ):
            Path(name).write_text(self.report_page, "utf-8")
            self._context.say(_("The report was saved."))

    def _task(self) -> group_tasks.Task[Any] | None:
        """None if the user closes a file dialog."""
        state, name, button = self._state, self._chosen("group_task"), self._ui.run_group
        scans, labels = (list(getattr(self._ui, key).checkedNodes()) for key in _LISTS)
        if name == "congeal":
            return group_tasks.congeal(scans, self._settings(), self._chosen("group_scheme"))
        if name == "join":
            return group_tasks.join(scans, state["group_template"])
        if name == "stitch":
            return group_tasks.stitch(scans, self._settings())
        if name == "sequence":
            reference = "mean" if state["group_reference"] < 0 else state["group_reference"]
            contours = state["group_contours"], state["group_drawn_on"]
            return group_tasks.sequence(state["group_sequence"], self._settings(), reference, *contours)
        if name == "batch":
            table = qt.QFileDialog.getOpenFileName(button, _("The table of pairs"), "", _("Tables (*.csv *.tsv *.txt)"))
            folder = table and qt.QFileDialog.getExistingDirectory(button, _("The folder for the results"))
            return group_tasks.batch(table, folder, self._settings()) if folder else None
        title = _("The atlas's folder") if name == "segment" else _("An empty folder for the atlas")
        if not (folder := qt.QFileDialog.getExistingDirectory(button, title)):
            return None
        if name == "segment":
            return group_tasks.segment(scans, folder, self._chosen("group_method"))
        return group_tasks.build_atlas(scans, labels, self._settings(), folder, self._chosen("group_with_scans"))
