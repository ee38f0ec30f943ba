"""Pairs up the structures drawn on two scans: segmentations by name, and label maps by value."""

from mrfreg.errors import InputError, notify
from mrfreg.evaluation import metrics
from mrfreg.io.images import ImageSource, Volume, read_volume
from mrfreg.io.structures import Segmentation, plain_name, read_structures_or_volume


def paired_structures(
    sources: tuple[ImageSource, ImageSource], scans: tuple[Volume, Volume]
) -> tuple[metrics.LabelMaps | metrics.NamedStructure, ...]:
    roles = "fixed label map", "moving label map"
    found = [
        read_structures_or_volume(*one) for one in zip(sources, roles, (scan.image.grid for scan in scans), strict=True)
    ]
    if isinstance(found[0], Volume) or isinstance(found[1], Volume):
        if any(isinstance(one, Segmentation) and len({s.layer for s in one.segments} - {None}) != 1 for one in found):
            raise InputError("Structures that may overlap pair up by name: give a segmentation for both scans.")
        names = {one.value: one.name for side in found if isinstance(side, Segmentation) for one in side.segments}
        maps = [read_volume(*one).scalar(one[1]) for one in zip(sources, roles, strict=True)]
        return (metrics.LabelMaps(maps[0], maps[1], names),)
    by_name = []
    for side, scan, role in zip((found[0], found[1]), scans, roles, strict=True):
        side.identity.check_drawn_on(scan.identity, role)
        by_name.append({plain_name(one.name): (one.name, one.mask) for one in side.segments if one.mask})
        if len(by_name[-1]) < sum(bool(one.mask) for one in side.segments):
            raise InputError(f"The {role} has two structures of one name: rename one.")
    fixed, moving = by_name
    if not fixed.keys() & moving.keys():
        raise InputError("The two segmentations have no drawn structure with the same name.")
    if unpaired := [
        name for side in by_name for key, (name, _) in side.items() if key not in fixed or key not in moving
    ]:
        notify(f"These are drawn on one scan only, and are not checked: {', '.join(unpaired)}.")
    return tuple(
        metrics.NamedStructure(name, mask, moving[key][1]) for key, (name, mask) in fixed.items() if key in moving
    )
