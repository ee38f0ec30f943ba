"""Carrying segmentations, markups and volumes to the other scan."""

from slicer.i18n import tr as _

from mrfreg.worker import protocol
from MRFRegistrationLib import results
from MRFRegistrationLib.panel.context import Context


class Carrying:
    def __init__(self, context: Context) -> None:
        self._context, self._state = context, context.state
        context.on(context.ui.carry, "clicked()", self._carry)

    def refresh(self) -> None:
        is_ready = self._state.has_result and self._state["carried"] is not None
        self._context.ui.carry.enabled = is_ready and self._context.call is None

    def _carry(self) -> None:
        request, make_copy = results.transforming(
            self._state.selection, self._state["carried"], self._state["carries_inverse"]
        )

        def finish(reply: protocol.Transformable) -> None:
            copy = make_copy(reply)
            sizes = [
                _("{name}: {before:.2f} ml before, {after:.2f} ml after.").format(name=name, before=before, after=after)
                for name, (before, after) in copy.volumes_ml.items()
            ]
            self._context.ui.carried_summary.text = "\n".join(
                [_("Made {name}.").format(name=copy.node.GetName()), *sizes]
            )

        self._context.start(request, _("Carrying"), finish)
