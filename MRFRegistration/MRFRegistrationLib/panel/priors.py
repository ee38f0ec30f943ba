"""Choosing a learned prior, and learning one from the scene's registrations."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.worker import protocol
from MRFRegistrationLib import record
from MRFRegistrationLib.nodes import transforms, volumes
from MRFRegistrationLib.panel.context import Context

_FILTER = _("Learned motion (*.npz)")


class Priors:
    def __init__(self, context: Context, changed: Callable[[], None]) -> None:
        self._context, self._state, self._ui, self._changed = context, context.state, context.ui, changed
        context.on(self._ui.choose_prior, "clicked()", self._choose)
        context.on(self._ui.clear_prior, "clicked()", lambda: self._use(""))
        context.on(self._ui.learn_prior, "clicked()", self._learn)

    def refresh(self) -> None:
        self._ui.prior_name.text = Path(self._state["prior"]).name or _("None")
        self._ui.choose_prior.enabled = self._state.settings.model == "bspline"
        self._ui.clear_prior.enabled = bool(self._state["prior"])
        self._ui.learn_prior.enabled = self._state["fixed"] is not None and self._context.call is None

    def _choose(self) -> None:
        if name := qt.QFileDialog.getOpenFileName(self._ui.choose_prior, _("Use learned motion"), "", _FILTER):
            self._use(name)

    def _use(self, name: str) -> None:
        self._state["prior"] = name
        self._changed()

    def _learn(self) -> None:
        """From every deformable result on this fixed volume that is neither doubtful nor rejected."""
        fixed, examples = volumes.seen(self._state["fixed"]), []
        for node in slicer.util.getNodesByClass("vtkMRMLTransformNode"):
            known = record.Record() if node.GetHideFromEditors() else record.stored(node)
            is_sound = known.doubts == [] and (known.verdict or {}).get("accepted", True) and not node.IsLinear()
            if is_sound and record.scans(node)[0] == self._state["fixed"] and known.digest == record.digest(node):
                examples.append(transforms.read(node, fixed.grid))
        if len(examples) < 3:
            raise InputError(
                _("Learning needs 3 sound deformable results on this fixed volume; there are {count}.").format(
                    count=len(examples)
                )
            )
        if name := qt.QFileDialog.getSaveFileName(
            self._ui.learn_prior, _("Save the learned motion"), "prior.npz", _FILTER
        ):

            def finish(reply: None) -> None:
                self._use(name)
                self._context.say(
                    _("The motion was learned from {count} results, and is now in use.").format(count=len(examples))
                )

            self._context.start(protocol.LearnPrior(fixed, examples, name), _("Learning"), finish)
