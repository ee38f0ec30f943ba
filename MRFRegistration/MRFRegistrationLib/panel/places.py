"""The places to distrust: seeing each one, and correcting it from there."""

from functools import partial

import numpy as np
from slicer.i18n import tr as _

from mrfreg.evaluation.metric_types import Region
from mrfreg.image.grid import Grid, Image
from MRFRegistrationLib import record, results
from MRFRegistrationLib.nodes import segments, space
from MRFRegistrationLib.panel.context import Context, show
from MRFRegistrationLib.panel.pairing import Pairing
from MRFRegistrationLib.panel.running import Running

_KINDS = {
    "changed": _("Changed tissue"),
    "volume": _("Implausible change of volume"),
    "directions": _("Better fit nearby"),
    "unmatched": _("Unmatched structure"),
}
_MARKED = {"ignored": (_("Places ignored"), (0.6, 0.6, 0.6)), "held": (_("Places held rigid"), (0.4, 0.6, 1.0))}
_RADIUS = 0.7
"""Of a place's size. A ball of its volume has 0.62, and few places are round."""
_ROW_PIXELS = 20


class Places:
    def __init__(self, context: Context, running: Running, steering: Pairing) -> None:
        self._context, self._state, self._ui, self._running = context, context.state, context.ui, running
        self._regions: list[Region] = []
        context.on(self._ui.places, "currentRowChanged(int)", self._show)
        context.on(self._ui.places, "clicked(QModelIndex)", self._show)
        context.on(self._ui.pair_here, "clicked()", steering.add_pair)
        context.on(self._ui.ignore_place, "clicked()", partial(self._mark, "ignored"))
        context.on(self._ui.hold_place, "clicked()", partial(self._mark, "held"))

    def refresh(self) -> None:
        ui, figures = self._ui, record.current(self._state.selection).figures
        if (regions := figures.get("regions", []) if figures else []) != self._regions:
            self._regions = regions
            ui.places.clear()
            ui.places.addItems([self._title(number, region) for number, region in enumerate(regions, 1)])
            ui.places.maximumHeight = _ROW_PIXELS * len(regions) + 6
            self._context.display.ring(None)
        chosen = self._chosen()
        ui.places_box.visible = bool(regions)
        show(ui.place_reason, chosen["reason"] if chosen else "")
        ui.pair_here.enabled = ui.ignore_place.enabled = chosen is not None and self._context.call is None
        ui.hold_place.enabled = ui.ignore_place.enabled and self._state.settings.model == "bspline"

    def _title(self, number: int, region: Region) -> str:
        words = _("{number}. {kind}, {mm:.0f} mm across")
        title = str(words.format(number=number, kind=_KINDS[region["kind"]], mm=region["size_mm"]))
        for key, note in (("ignored", _("ignored")), ("held", _("held rigid"))):
            marked = segments.seen(self._state[key]).values() if self._state[key] is not None else ()
            if any(ball.grid.contains(np.array(region["centre_lps_mm"])) for ball in marked):
                title += f" ({note})"
        return title

    def _chosen(self) -> Region | None:
        row = int(self._ui.places.currentRow)
        return self._regions[row] if 0 <= row < len(self._regions) else None

    def _show(self) -> None:
        if region := self._chosen():
            self._context.display.ring(space.SIGNS * np.array(region["centre_lps_mm"]), _RADIUS * region["size_mm"])

    def _mark(self, key: str) -> None:
        """Adds a ball to the panel's own segmentation, which the user can then edit."""
        region, (name, colour) = self._chosen(), _MARKED[key]
        assert region
        if self._state[key] is None:
            self._state[key] = node = results.new_node("vtkMRMLSegmentationNode", name)
            node.SetReferenceImageGeometryParameterFromVolumeNode(self._state["fixed"])
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetVisibility2DFill(False)
        centre, radius_mm = np.array(region["centre_lps_mm"]), _RADIUS * region["size_mm"]
        voxel_mm = min(self._state["fixed"].GetSpacing())
        lattice = Grid((1, 1, 1), np.diag([*[max(voxel_mm, radius_mm / 60)] * 3, 1.0])[:, [2, 1, 0, 3]])
        grid = lattice.covering(centre + np.outer([-1, 1], [radius_mm] * 3), margin=1)
        inside = np.linalg.norm(grid.points() - centre, axis=-1) < radius_mm
        segments.add(self._state[key], _KINDS[region["kind"]], Image(inside.astype(np.uint8), grid), colour)
        self._running.again()
