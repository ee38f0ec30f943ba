"""Segmentations and label maps alike as label images, and back."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.image.kinds import Kind
from MRFRegistrationLib.nodes import segments, volumes
from MRFRegistrationLib.nodes.space import Node


def names_in(nodes: Sequence[Node]) -> dict[int, str]:
    """A value for each name of a segment. Label maps have values of their own, and no names."""
    if len({volumes.is_labels(node) for node in nodes}) > 1:
        raise InputError(_("Choose segmentations or label maps, not some of each."))
    names = [name for node in nodes if not volumes.is_labels(node) for name in segments.names(node).values()]
    return dict(enumerate(dict.fromkeys(names), 1))


def seen(node: Node, names: Mapping[int, str], grid: Grid) -> Image:
    """A segmentation is drawn on `grid`. Where segments overlap, the smaller one wins."""
    if volumes.is_labels(node):
        return volumes.seen(node)
    values, value_of = np.zeros(grid.shape, np.uint16), {name: value for value, name in names.items()}
    for key, image in sorted(segments.seen(node).items(), key=lambda item: -segments.volume_ml(item[1])):
        inside = volumes.resliced(image, vtk.vtkTransform(), grid, Kind.LABELS).values > 0
        values[inside] = value_of[segments.names(node)[key]]
    return Image(values, grid)


def combined(node: Node, grid: Grid) -> tuple[Image, Callable[[Node, Image], None]]:
    """One label for each combination of segments that overlap, and what fills a node from a carried copy of that."""
    if volumes.is_labels(node):
        return volumes.seen(node), volumes.fill
    values, masks = np.zeros(grid.shape, np.uint16), {}
    for key, image in segments.seen(node).items():
        masks[key] = np.nonzero(volumes.resliced(image, vtk.vtkTransform(), grid, Kind.LABELS).values)
        values[masks[key]] = values.max() + 1 + np.unique(values[masks[key]], return_inverse=True)[1]
    members = {key: np.unique(values[mask]) for key, mask in masks.items()}

    def split(copy: Node, carried: Image) -> None:
        parts = [
            Image(np.isin(carried.values, member_values).astype(np.uint8), carried.grid)
            for member_values in members.values()
        ]
        segments.fill(copy, node, list(members), parts)

    return Image(values, grid), split


def fill(node: Node, labels: Image, names: Mapping[int, str]) -> None:
    """Gives an empty segmentation a segment for each name, all in one layer."""
    data = segments.oriented(labels, labels.grid)
    for value, name in names.items():
        segment = slicer.vtkSegment()
        segment.SetName(name)
        segment.SetLabelValue(value)
        segment.AddRepresentation(segments.LABELMAP, data)
        node.GetSegmentation().AddSegment(segment, f"Label_{value}")


def partners(scans: Sequence[Node], labels: Sequence[Node]) -> list[Node]:
    """The labels of each scan: a segmentation that was drawn on it, or else the node whose name holds the scan's."""
    partner_of: dict[Node, Node] = {}
    for node in labels:
        source = (
            None if volumes.is_labels(node) else node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
        )
        named = [
            scan for scan in scans if re.search(rf"(?<![^\W_]){re.escape(scan.GetName())}(?![^\W_])", node.GetName())
        ]
        owner = source or max(named, key=lambda scan: len(scan.GetName()), default=None)
        if source is None and owner is not None and sum(scan.GetName() == owner.GetName() for scan in named) > 1:
            owner = None
        if owner is None or partner_of.setdefault(owner, node) != node:
            raise InputError(
                _("It is not clear which volume {name} labels: put that volume's name in its name.").format(
                    name=node.GetName()
                )
            )
    if missing := [scan for scan in scans if scan not in partner_of]:
        raise InputError(_("{name} has no labels among those chosen.").format(name=missing[0].GetName()))
    return [partner_of[scan] for scan in scans]
