"""The preset and every setting. The rows are made from the engine's own definitions."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _
from slicer.i18n import translate

from mrfreg.config import presets, schema
from mrfreg.config.label_levels import describe, label_levels, pattern_name
from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from MRFRegistrationLib.panel.command import command_line
from MRFRegistrationLib.panel.context import Context, offer, show
from MRFRegistrationLib.panel.plot import label_space_plot

_NOTCHES_PER_DOUBLING = 4
_FILTER = _("Presets (*.json)")
_TITLES = {
    "general": _("One patient: rigid, then bending"),
    "fusion": _("One patient: rigid only"),
    "breathing": _("One patient: lung or liver between breaths"),
    "heart": _("One patient: heart between phases"),
    "between-subjects": _("Two people, or a template"),
    "brain": _("Two people: brain"),
    "abdomen": _("Two people: abdomen"),
}
_RESEARCH_TITLES = {
    "group": _("Research: a group's members"),
    "stitching": _("Research: MR stations"),
    "classic": _("Research: the thesis's method alone"),
}
_IN_PLAIN_VIEW = (
    "model", "stiffness", "grid_spacing_mm", "deformable.reach_mm", "deformable.steps", "deformable.pattern",
    "linear.reach_mm", "linear.reach_degrees",
)  # fmt: skip


class Tuning:
    def __init__(self, context: Context, changed: Callable[[], None]) -> None:
        self._context, self._state, self._ui, self._changed = context, context.state, context.ui, changed
        self._presets = {name: presets.load(name) for name in presets.NAMES}
        self._descriptions = {name: presets.description(name) for name in presets.NAMES}
        specs = {key: spec for key, spec, value in schema.walk(Settings())}
        self.editors = {key: self._add_row(key, specs[key]) for key in dict.fromkeys([*_IN_PLAIN_VIEW, *specs])}
        self._drawn: tuple[object, ...] = ()
        context.on(self._ui.preset, "activated(int)", self._choose_preset, True)
        context.on(self._ui.stiffness_slider, "valueChanged(int)", self._slide, True)
        context.on(self._ui.save_preset, "clicked()", self._save)
        context.on(self._ui.load_preset, "clicked()", self._load)
        context.on(self._ui.copy_command, "clicked()", self._copy)

    def refresh(self) -> None:
        settings, chosen = self._state.settings, self._state["preset"]
        titles = self._titles()
        if settings != self._presets[chosen]:
            titles[chosen] = f"{titles[chosen]} (changed)"
        offer(self._ui.preset, titles, chosen)
        self._ui.preset_description.text = self._descriptions[chosen]
        for key, spec, value in schema.walk(settings):
            self.editors[key].enabled = settings.applies(key)
            if spec.choices:
                self.editors[key].currentIndex = spec.choices.index(str(value))
            else:
                self.editors[key].value = value
        if not self._ui.stiffness_slider.sliderDown:
            self._ui.stiffness_slider.value = round(_NOTCHES_PER_DOUBLING * math.log2(settings.stiffness))
        self._ui.stiffness_slider.enabled = settings.deforms
        self._ui.research_settings.visible = self._state["advanced"]
        fixed = self._state["fixed"]
        is_flat = fixed is not None and fixed.GetImageData() is not None and 1 in fixed.GetImageData().GetDimensions()
        self._ui.label_space.text = describe(settings, 2 if is_flat else 3)
        if self._drawn != (now := (*(label_levels(settings)[:1] if settings.deforms else ()), pattern_name(settings))):
            self._drawn = now
            show(self._ui.label_picture, label_space_plot(settings))

    def _titles(self) -> dict[str, str]:
        is_listed = self._state["advanced"] or self._state["preset"] in _RESEARCH_TITLES
        return _TITLES | (_RESEARCH_TITLES if is_listed else {})

    def _add_row(self, key: str, spec: schema.Spec) -> Any:
        if spec.choices:
            editor, signal = qt.QComboBox(), "currentIndexChanged(int)"
            editor.addItems(list(spec.choices))
        else:
            is_whole = isinstance(spec.default, int)
            editor, signal = (
                (qt.QSpinBox(), "valueChanged(int)") if is_whole else (qt.QDoubleSpinBox(), "valueChanged(double)")
            )
            if not is_whole:
                editor.decimals = 3 if spec.default and float(spec.default) < 0.5 else 2
                editor.singleStep = 10.0 ** math.floor(math.log10((float(spec.default) or 2) / 2))
            editor.minimum, editor.maximum = map(type(spec.default), spec.limits)
            editor.suffix, editor.keyboardTracking = f" {spec.unit}".rstrip(), False
        editor.toolTip = f"<p>{translate('mrfreg', spec.help)}</p><p>Setting: {key}</p>"
        group = "main" if key in _IN_PLAIN_VIEW else key.rpartition(".")[0] or "model"
        getattr(self._ui, f"{group}_form").layout().addRow(translate("mrfreg", spec.title) + ":", editor)
        self._context.on(editor, signal, partial(self._edit, key, spec), True)
        return editor

    def _edit(self, key: str, spec: schema.Spec, value: Any) -> None:
        self._use(self._state.settings.changed({key: spec.choices[value] if spec.choices else value}))

    def _slide(self, notch: int) -> None:
        self._use(self._state.settings.changed({"stiffness": round(2 ** (notch / _NOTCHES_PER_DOUBLING), 2)}))

    def _choose_preset(self, index: int) -> None:
        self._use(self._presets[list(self._titles())[index]])

    def _use(self, settings: Settings) -> None:
        self._state.settings = settings
        self._changed()

    def _save(self) -> None:
        if name := qt.QFileDialog.getSaveFileName(self._ui.save_preset, _("Save preset"), "preset.json", _FILTER):
            try:
                Path(name).write_text(presets.as_text(self._state.settings), "utf-8")
            except OSError as error:
                raise InputError(
                    _("The preset could not be saved: {strerror}.").format(strerror=error.strerror)
                ) from error
            self._context.say(_("The preset was saved."))

    def _load(self) -> None:
        if name := qt.QFileDialog.getOpenFileName(self._ui.load_preset, _("Load preset"), "", _FILTER):
            self._use(presets.load(Path(name)))

    def _copy(self) -> None:
        command, stand_ins = command_line(self._state.selection, self._state["preset"], self._state.settings)
        qt.QApplication.clipboard().setText(command)
        missing = (
            _(" No file holds these as they are seen, so export them: {names}.").format(names=", ".join(stand_ins))
            if stand_ins
            else ""
        )
        self._context.say(_("The command line is on the clipboard.{missing}").format(missing=missing))
