"""Slicer's slice views: where they look, and what their controllers list."""

import numpy as np
import slicer

from mrfreg.geometry.grid import map_points
from MRFRegistrationLib.nodes import space, volumes
from MRFRegistrationLib.nodes.space import Node


def bring_into_view(background: Node) -> None:
    """Fits each view whose middle lies outside its background volume. The others stay where the user put them."""
    if not volumes.corners(background):
        return
    logics = slicer.app.applicationLogic().GetSliceLogics()
    for logic in [logics.GetItemAsObject(n) for n in range(logics.GetNumberOfItems())] if logics else ():
        view = logic.GetSliceNode()
        middle = map_points(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS()), (np.array(view.GetDimensions()) - 1) / 2)
        in_volume = space.transformed(space.to_world(background).GetInverse(), middle[None])
        if not volumes.stored(background).grid.contains(space.SIGNS * in_volume).all():
            logic.FitSliceToBackground()


def list_hidden(volume: Node) -> None:
    """Has each view's layer selectors list a hidden volume, so that they name what is on the screen."""
    layout = slicer.app.layoutManager()
    for name in layout.sliceViewNames() if layout else ():
        for layer in ("ForegroundComboBox", "BackgroundComboBox"):
            listing = slicer.util.findChild(layout.sliceWidget(name), layer).sortFilterProxyModel()
            if volume.GetID() not in listing.visibleNodeIDs:
                listing.visibleNodeIDs = [*listing.visibleNodeIDs, volume.GetID()]
