"""Accepting or rejecting the result, and who does so for what use."""

from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.evaluation.verdict import ACCURACY_LEVELS, Verdict
from MRFRegistrationLib import record
from MRFRegistrationLib.panel.context import Context

_TYPED = ("comment", "signer", "intended_use")


class Signing:
    def __init__(self, context: Context) -> None:
        self._context, self._state, self._ui = context, context.state, context.ui
        self._shown: dict[str, Any] | None = None
        self._ui.level.addItems([_("Not graded"), *ACCURACY_LEVELS])
        context.on(self._ui.accept_result, "clicked()", partial(self._judge, True))
        context.on(self._ui.reject_result, "clicked()", partial(self._judge, False))
        context.on(self._ui.level, "activated(int)", self._amend)
        for key in _TYPED:
            context.on(getattr(self._ui, key), "editingFinished()", self._amend)

    def refresh(self) -> None:
        ui, verdict = self._ui, record.current(self._state.selection).verdict
        ui.accept_result.enabled = ui.reject_result.enabled = self._state.has_result and self._context.call is None
        if verdict != self._shown:  # the signer and the use outlast a verdict, but the comment and the grade do not
            self._shown, shown = verdict, Verdict(**verdict or {"accepted": False})
            for key in _TYPED if verdict else _TYPED[:1]:
                getattr(ui, key).text = getattr(shown, key)
            ui.level.currentIndex = 0 if shown.level is None else shown.level + 1
        ui.verdict.text = (
            _("Not yet decided.") if not verdict else _("Accepted.") if verdict["accepted"] else _("Rejected.")
        )

    def _judge(self, accepted: bool) -> None:
        if not self._context.display.shows_result:
            self._ui.flick.checked = False
            self._context.display.show_result()
            raise InputError(_("The views were showing another transform. Look at this one, and then decide."))
        self._record(accepted)
        self._context.say(_("Accepted. You can now export it.") if accepted else "")
        if accepted:
            self._ui.export_section.collapsed = False

    def _amend(self) -> None:
        if self._state.has_result and (verdict := record.current(self._state.selection).verdict):
            is_unacceptable = self._ui.level.currentIndex == len(ACCURACY_LEVELS)
            self._record(verdict["accepted"] and not is_unacceptable)

    def _record(self, accepted: bool) -> None:
        selection, typed = self._state.selection, {key: getattr(self._ui, key).text for key in _TYPED}
        level = self._ui.level.currentIndex - 1 if self._ui.level.currentIndex else None
        verdict = Verdict(accepted, **typed, level=level, date=date.today().isoformat() if typed["signer"] else "")
        record.write(selection.transform, replace(record.current(selection), verdict=verdict.as_dict()), selection)
