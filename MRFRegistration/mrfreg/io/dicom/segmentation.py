"""DICOM Segmentation objects: binary, fractional and label map."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from highdicom.color import CIELabColor
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage

from mrfreg import __version__
from mrfreg.errors import InputError
from mrfreg.image.contours import Slabs
from mrfreg.image.grid import Grid, map_points
from mrfreg.image.segmentation import MOST_SEGMENTS, Mask, Segment
from mrfreg.io.dicom import datasets, derived, stacks, terminology
from mrfreg.io.dicom.datasets import decimals, item, text
from mrfreg.io.dicom.frames import Frame, frames_of
from mrfreg.io.dicom.pixels import pixels_of
from mrfreg.io.dicom.stacks import Stack
from mrfreg.io.limits import check_size
from mrfreg.runtime.arrays import Array

_TYPE = "SegmentedPropertyTypeCodeSequence"
_KEPT = ("SegmentDescription", "SegmentAlgorithmType", "SegmentAlgorithmName", "TrackingID", "TrackingUID")


def read_segments(dataset: Dataset, path: Path, role: str) -> list[Segment]:
    """Call it within `datasets.reading`."""
    if len(dataset.SegmentSequence) > MOST_SEGMENTS:
        raise InputError(f"The {role} is past the limit of {MOST_SEGMENTS:,} structures.")
    frames = list(frames_of(dataset, path, role))
    if not all(frame.is_placed for frame in frames):
        raise InputError(f"The {role} is a DICOM segmentation of a slide or a projection, and not of a volume.")
    (grid, slabs), is_label_map = _lattice(frames, role), dataset.SegmentationType == "LABELMAP"
    step_mm = grid.matrix[:3, 0] @ slabs.normal
    below, above = np.floor(slabs.below / step_mm + 0.01).astype(int), np.ceil(slabs.above / step_mm - 1.01).astype(int)
    full, segments = int(dataset.get("MaximumFractionalValue") or 1), []
    for entry in dataset.SegmentSequence:
        if not (number := int(entry.SegmentNumber)):
            continue  # a label map's background
        own, mask = [frame for frame in frames if is_label_map or frame.segment == number], None
        if own:
            box = grid.covering(np.array([frame.position for frame in own])).padded((max(*below, *above), 0, 0))
            box = box.window(0, np.add(box.shape, (0, own[0].shape[0] - 1, own[0].shape[1] - 1)))
            check_size(int(np.prod(box.shape, dtype=float)), role)
            values = np.zeros(box.shape, np.uint8)
            for frame, pixels in pixels_of(dataset, own, role):
                k, j, i = np.rint(map_points(box.inverse, frame.position)).astype(int)
                plane = slabs.plane_of(frame.position[None])
                slab = values[k - below[plane] : k + above[plane] + 1, j : j + len(pixels), i : i + pixels.shape[1]]
                slab[...] = pixels == number if is_label_map else pixels
            mask = Mask.of(values, box, full)
        lab = entry.get("RecommendedDisplayCIELabValue")
        colour = tuple(part / 255 for part in CIELabColor.from_dicom_value(lab).to_rgb(clip=True)) if lab else None
        name = text(entry, "SegmentLabel") or f"Segment {number}"
        segments.append(Segment(name, number, mask, colour, fields=terminology.as_fields(entry, _TYPE)))
    return segments


def _lattice(frames: Sequence[Frame], role: str) -> tuple[Grid, Slabs]:
    """Empty planes are left out of the file, so the stated thickness counts unless the planes show another step."""
    first, positions = frames[0], np.array([place[0].position for place in stacks.by_position(frames)])
    slabs = Slabs(list(positions[:, None]), first.normal, first.thickness_mm)
    if len(positions) == 1:
        return stacks.grid_of(first, positions[0], first.normal * first.thickness_mm, 1), slabs
    origin, step, _ = stacks.lattice(positions, role)
    if len(positions) < 4 and (ratio := round(step @ first.normal / first.thickness_mm)) > 1:
        step = step / ratio
        slabs.below = slabs.above = np.full(len(positions), first.thickness_mm / 2)
    return stacks.grid_of(first, origin, step, 1), slabs


def write_segmentation(
    segments: Sequence[Segment], source: Dataset | None, scan: Stack, doubts: Sequence[str], path: Path
) -> None:
    """The masks are windows of the scan's grid. `source` is the segmentation that they came from, if they did."""
    full = max((segment.mask.full for segment in segments if segment.mask), default=1)
    with datasets.reading("reference image"):
        dataset = derived.new_object(SegmentationStorage, "SEG", scan, "Registered segmentation", doubts)
        first, bits, organisation = scan.frames[0], 1 if full == 1 else 8, derived.new_uid()
        measures = item(PixelSpacing=decimals(first.spacing_mm), SliceThickness=decimals(first.thickness_mm)[0])
        if (np.diff(scan.planes) == 1).all():
            step = decimals(scan.grid.matrix[:3, 0] @ first.normal)[0]
            measures.update(item(SpacingBetweenSlices=step, SliceThickness=step))
        pointers = (
            ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
            ("ImagePositionPatient", "PlanePositionSequence"),
        )
        dataset.update(
            item(
                ImageType=["DERIVED", "PRIMARY"], DerivationDescription=derived.derivation(doubts),
                ContentLabel="SEGMENTATION", ContentDescription=None, ContentCreatorName=None,
                SegmentationType="BINARY" if full == 1 else "FRACTIONAL", LossyImageCompression="00",
                SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2", PixelRepresentation=0, BitsAllocated=bits,
                BitsStored=bits, HighBit=bits - 1, Rows=first.shape[0], Columns=first.shape[1],
                DimensionOrganizationSequence=[item(DimensionOrganizationUID=organisation)],
                DimensionIndexSequence=[
                    item(
                        DimensionOrganizationUID=organisation, DimensionIndexPointer=Tag(key),
                        FunctionalGroupPointer=Tag(group),
                    )
                    for key, group in pointers
                ],
                SharedFunctionalGroupsSequence=[
                    item(
                        PixelMeasuresSequence=[measures],
                        PlaneOrientationSequence=[item(ImageOrientationPatient=decimals(first.orientation))],
                    )
                ],
                PerFrameFunctionalGroupsSequence=[],
            )
        )  # fmt: skip
        if full > 1 and source:
            derived.take(dataset, source, ("SegmentationFractionalType", "MaximumFractionalValue"))
        earlier = {int(entry.SegmentNumber): entry for entry in (source.SegmentSequence if source else ())}
        dataset.SegmentSequence = [_described(one, n, earlier.get(one.value)) for n, one in enumerate(segments, 1)]
        derived.list_references(dataset, [scan])
        planes, data = _planes(segments, scan, dataset.PerFrameFunctionalGroupsSequence), bytearray()
        while eight := list(islice(planes, 8)):  # frames follow one another bit by bit, and eight fill whole bytes
            data += (np.packbits(eight, bitorder="little") if full == 1 else np.array(eight)).tobytes()
        dataset.NumberOfFrames = len(dataset.PerFrameFunctionalGroupsSequence)
        dataset.add_new("PixelData", "OB", bytes(data + bytes(len(data) % 2)))
    if not dataset.NumberOfFrames:
        raise InputError("No structure reaches any slice of the reference.")
    with datasets.quiet():
        derived.save(dataset, path)


def _described(segment: Segment, number: int, earlier: Dataset | None) -> Dataset:
    tissue = derived.code("85756007", "Tissue", "SCT")
    entry = item(
        SegmentNumber=number, SegmentLabel=datasets.long_string(segment.name), SegmentAlgorithmType="SEMIAUTOMATIC",
        SegmentAlgorithmName=f"{derived.MAKER} {__version__}", SegmentedPropertyCategoryCodeSequence=[tissue],
        SegmentedPropertyTypeCodeSequence=[tissue],
    )  # fmt: skip
    entry.update(terminology.as_codes(segment, _TYPE))
    if segment.colour:
        rgb = (round(255 * part) for part in segment.colour)
        entry.RecommendedDisplayCIELabValue = list(CIELabColor.from_rgb(*rgb).value)
    derived.take(entry, earlier or Dataset(), (*_KEPT, "RecommendedDisplayCIELabValue"))
    if entry.SegmentAlgorithmType == "MANUAL":
        del entry.SegmentAlgorithmName
    return entry


def _planes(segments: Sequence[Segment], scan: Stack, groups: list[Dataset]) -> Iterator[Array]:
    """Each segment on each slice that it reaches. It adds each one's functional groups to `groups`."""
    for number, segment in enumerate(segments, 1):
        if segment.mask is None:
            continue
        (planes, *in_plane), own = scan.grid.overlap_with(segment.mask.grid)
        values = segment.mask.fractions().values[own]
        for index, (frame, plane) in enumerate(zip(scan.frames, scan.planes, strict=True), 1):
            if planes.start <= plane < planes.stop and values[plane - planes.start].any():
                pixels = np.zeros(frame.shape, np.uint8)
                pixels[*in_plane] = values[plane - planes.start]
                drawn_on = derived.reference(frame)
                drawn_on.PurposeOfReferenceCodeSequence = [
                    derived.code("121322", "Source image for image processing operation")
                ]
                origin = item(
                    SourceImageSequence=[drawn_on], DerivationCodeSequence=[derived.code("113076", "Segmentation")]
                )
                groups.append(
                    item(
                        DerivationImageSequence=[origin],
                        FrameContentSequence=[item(DimensionIndexValues=[number, index])],
                        PlanePositionSequence=[item(ImagePositionPatient=decimals(frame.position))],
                        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
                    )
                )
                yield pixels
