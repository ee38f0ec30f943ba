"""Pairs up the structures drawn on two scans: segmentations by name, and label maps by value."""

from mrfreg.errors import InputError, notify
from mrfreg.evaluation.structure_matches import LabelMaps, NamedStructure, Structures
from mrfreg.image.segmentation import plain_name
from mrfreg.io.images import ImageSource, Volume, read_volume
from mrfreg.io.structures import Segmentation, read_structures_or_volume


def paired_structures(
    fixed_source: ImageSource | None, moving_source: ImageSource | None, scans: tuple[Volume, Volume], kind: str
) -> Structures:
    """`kind` names them in messages. Those of the moving scan may stand alone."""
    roles = f"fixed {kind}", f"moving {kind}"
    if moving_source is None:
        if fixed_source is not None:
            raise InputError(f"The {roles[0]} needs a moving one to pair up with.")
        return ()
    if fixed_source is None:
        alone = read_structures_or_volume(moving_source, roles[1], scans[1].image.grid)
        if isinstance(alone, Volume):
            return (LabelMaps(None, alone.scalar(roles[1])),)
        alone.identity.check_drawn_on(scans[1].identity, roles[1])
        return tuple(NamedStructure(one.name, None, one.mask) for one in alone.segments if one.mask)
    sources = fixed_source, moving_source
    found = [
        read_structures_or_volume(*one) for one in zip(sources, roles, (scan.image.grid for scan in scans), strict=True)
    ]
    if isinstance(found[0], Volume) or isinstance(found[1], Volume):
        if any(isinstance(one, Segmentation) and len({s.layer for s in one.segments} - {None}) != 1 for one in found):
            raise InputError("Structures that may overlap pair up by name: give a segmentation for both scans.")
        names = {one.value: one.name for side in found if isinstance(side, Segmentation) for one in side.segments}
        maps = [read_volume(*one).scalar(one[1]) for one in zip(sources, roles, strict=True)]
        return (LabelMaps(maps[0], maps[1], names),)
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
        notify(f"These are drawn on one scan only, and are not compared: {', '.join(unpaired)}.")
    paired = [NamedStructure(name, mask, moving[key][1]) for key, (name, mask) in fixed.items() if key in moving]
    return (*paired, *(NamedStructure(name, None, mask) for key, (name, mask) in moving.items() if key not in fixed))
