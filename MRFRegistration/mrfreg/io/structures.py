"""Reads named structures in whichever format they come, or a plain label map in their place."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.image.kinds import Kind
from mrfreg.image.segmentation import Segment, in_layers, plain_name, segments_of
from mrfreg.io import images, nrrd_header, seg_nrrd
from mrfreg.io.identity import Identity
from mrfreg.io.images import ImageSource, SeriesChoice, Volume
from mrfreg.transforms.segments import as_label_map, resample_segment
from mrfreg.transforms.transform import Transform

if TYPE_CHECKING:
    from pydicom import Dataset

    from mrfreg.io.dicom.structure_set import Contours

STRUCTURES_FIRST = ("RTSTRUCT", "SEG", "images", "RTDOSE")
IMAGES_FIRST = ("images", "RTDOSE", "RTSTRUCT", "SEG")


@dataclass(frozen=True, eq=False)
class Segmentation:
    segments: Sequence[Segment]
    identity: Identity = field(default_factory=Identity)
    fields: Mapping[str, str] = field(default_factory=dict)
    """What a .seg.nrrd says of the whole."""
    dataset: "Dataset | None" = None
    """The RTSTRUCT or SEG that it was read from."""
    contours: "Contours | None" = None
    """Those of an RTSTRUCT, as they were drawn."""


def read_structures_or_volume(
    source: ImageSource, role: str, scan: Grid | None = None, series: SeriesChoice = None,
    modalities: tuple[str, ...] = STRUCTURES_FIRST,
) -> Segmentation | Volume:  # fmt: skip
    """`FILE#NAME#NAME` keeps only those structures. Contours are filled to suit the pixels of `scan`."""
    source, names = split_names(source)
    found: Segmentation | Volume
    if chosen := images.choose_dicom(source, role, series, modalities):
        if chosen.series.modality in ("RTSTRUCT", "SEG"):
            found = _read_dicom(chosen.series.files[0], role, scan)
        else:
            found = images.read_chosen(chosen, role)
    else:
        found = images.read_volume(source, role)
        if not isinstance(source, sitk.Image) and "Segment0_ID" in (
            header := nrrd_header.read_header(Path(source), role)
        ):
            segments = seg_nrrd.read_segments(header, found.channels, role)
            found = Segmentation(segments, fields=seg_nrrd.shared_fields(header))
    if not names:
        return found
    if isinstance(found, Volume):
        raise InputError(f"The {role} has no named structures to choose from.")
    present = [segment.name for segment in found.segments]
    if unknown := [name for name in names if plain_name(name) not in map(plain_name, present)]:
        raise InputError(f"The {role} has no structure called {unknown[0]!r}. It has: {', '.join(present)}.")
    return replace(found, segments=[one for one in found.segments if plain_name(one.name) in map(plain_name, names)])


def read_regions(source: ImageSource, role: str, scan: Volume) -> Image:
    """For a mask or a map of regions: an image as it is, or structures as one label map in which the smaller wins."""
    found = read_structures_or_volume(source, role, scan.image.grid)
    if isinstance(found, Volume):
        if found.image.values.ndim == 3 or found.image.kind is not Kind.LABELS:
            return found.scalar(role)
        found = Segmentation([segment for layer in found.channels for segment in segments_of(layer)])
    found.identity.check_drawn_on(scan.identity, role)
    return as_label_map(found.segments, role, None if found.contours is None else scan.image.grid)


def box_mask(corners: str | Sequence[float]) -> Image:
    """From two opposite corners in LPS millimetres. For a picture, both may have the same S."""
    try:
        ends = np.array(re.split(r"[,;\s]+", corners.strip()) if isinstance(corners, str) else corners, float).reshape(
            2, 3
        )
    except ValueError:
        ends = np.zeros((2, 3))
    sides = np.ptp(ends, axis=0)
    if not (np.isfinite(ends).all() and sides[:2].all()):
        raise InputError("A box is two opposite corners, as six numbers in millimetres: L,P,S,L,P,S.")
    count, sides = 16, np.where(sides > 0, sides, 1.0)
    matrix = np.diag([*sides / count, 1])
    matrix[:3, 3] = ends.mean(0) - sides * (count - 1) / count / 2
    return Image(np.ones((count,) * 3, np.uint8), Grid((count,) * 3, matrix[:, [2, 1, 0, 3]]))


def read_label_map(source: ImageSource, role: str, scan: Grid | None = None) -> Image:
    """For labels that go on into an output, and must therefore all stay whole."""
    found = read_structures_or_volume(source, role, scan)
    if isinstance(found, Volume):
        return found.scalar(role)
    labels = as_label_map(found.segments, role, None if found.contours is None else scan)
    if max(
        in_layers(
            [resample_segment(replace(one, layer=None), Transform(), labels.grid) for one in found.segments],
            labels.grid,
        )
    ):
        raise InputError(
            f"The {role} has structures that overlap, which one label map cannot hold: choose with FILE#NAME."
        )
    return labels


def split_names(source: ImageSource) -> tuple[ImageSource, list[str]]:
    if isinstance(source, sitk.Image) or Path(source).exists():
        return source, []
    parts = str(source).split("#")
    for count in range(len(parts) - 1, 0, -1):
        if parts[0] and Path("#".join(parts[:count])).exists():
            return Path("#".join(parts[:count])), parts[count:]
    return source, []


def _read_dicom(path: Path, role: str, scan: Grid | None) -> Segmentation:
    from mrfreg.io.dicom import datasets, structure_set

    with datasets.reading(role):
        dataset = datasets.read(path)
        if dataset.Modality == "SEG":
            from mrfreg.io.dicom.segmentation import read_segments

            return Segmentation(read_segments(dataset, path, role), Identity.of(dataset), dataset=dataset)
        contours = structure_set.read_contours(dataset)
        identity = replace(Identity.of(dataset), frame=structure_set.frame_of_reference(dataset, role))
        return Segmentation(structure_set.read_segments(dataset, contours, scan, role), identity, {}, dataset, contours)
