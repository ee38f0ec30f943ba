"""Slicer's slice views: where they look, and what their controllers list."""

from typing import Any

import numpy as np
import slicer

from mrfreg.image.grid import map_points
from mrfreg.runtime.arrays import Array
from MRFRegistrationLib.nodes import space, volumes
from MRFRegistrationLib.nodes.space import Node


def show(background: Node, foreground: Node, opacity: float) -> None:
    """A view that gets another background turns to its planes and fits it, as when a volume is loaded."""
    changed = [
        logic for logic in logics() if logic.GetSliceCompositeNode().GetBackgroundVolumeID() != background.GetID()
    ]
    if foreground is not None and foreground.GetHideFromEditors():
        _list_hidden(foreground)
    slicer.util.setSliceViewerLayers(background=background, foreground=foreground, foregroundOpacity=opacity)
    for logic in changed:
        logic.GetSliceNode().SetOrientationToDefault()
        logic.RotateSliceToLowestVolumeAxes(False)
        logic.FitSliceToBackground()
        logic.SnapSliceOffsetToIJK()


def bring_into_view(background: Node) -> None:
    """Fits each view whose middle lies outside its background volume. The others stay where the user put them."""
    grid, from_world = volumes.stored(background).grid, space.to_world(background).GetInverse()
    for logic in logics():
        view = logic.GetSliceNode()
        middle = map_points(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS()), (np.array(view.GetDimensions()) - 1) / 2)
        if not grid.contains(space.SIGNS * space.transformed(from_world, middle[None])).all():
            logic.FitSliceToBackground()


def jump_to(ras: Array) -> None:
    for logic in logics():
        logic.GetSliceNode().JumpSliceByCentering(*ras.tolist())


def crossing() -> Array:
    """The RAS point where the views' planes meet. Where that leaves it open, the middle of the first view."""
    planes = [slicer.util.arrayFromVTKMatrix(logic.GetSliceNode().GetSliceToRAS())[:3] for logic in logics()]
    normals, first = np.array([plane[:, 2] for plane in planes]), planes[0][:, 3]
    heights = np.array([plane[:, 2] @ (plane[:, 3] - first) for plane in planes])
    return np.asarray(first + np.linalg.lstsq(normals, heights, rcond=0.1)[0])


def logics() -> list[Any]:
    every = slicer.app.applicationLogic().GetSliceLogics()
    return [every.GetItemAsObject(n) for n in range(every.GetNumberOfItems())] if every else []


def _list_hidden(volume: Node) -> None:
    """Has each view's layer selectors list a hidden volume, so that they name what is on the screen."""
    layout = slicer.app.layoutManager()
    for name in layout.sliceViewNames() if layout else ():
        view = layout.sliceWidget(name)
        if view.mrmlSliceCompositeNode().GetForegroundVolumeID() == volume.GetID():
            continue
        for layer in ("ForegroundComboBox", "BackgroundComboBox"):
            listing = slicer.util.findChild(view, layer).sortFilterProxyModel()
            if volume.GetID() not in listing.visibleNodeIDs:
                listing.visibleNodeIDs = [*listing.visibleNodeIDs, volume.GetID()]
