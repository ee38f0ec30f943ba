"""RT Structure Sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import DataElement
from pydicom.tag import Tag
from pydicom.uid import RTStructureSetStorage

from mrfreg.errors import InputError
from mrfreg.image import contours as planar
from mrfreg.image.grid import Grid, map_points
from mrfreg.image.segmentation import MOST_SEGMENTS, Segment
from mrfreg.io.dicom import datasets, derived, terminology
from mrfreg.io.dicom.datasets import item, text
from mrfreg.io.dicom.stacks import Stack
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.output_grids import landing
from mrfreg.transforms.segments import resample_segment
from mrfreg.transforms.transform import Transform

_CONTOUR_DATA = Tag("ContourData")
_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"
_ON_SLICE_MM = 0.02
_KEPT_OF_ROI = ("ROIDescription", "ROIGenerationAlgorithm", "ROIGenerationDescription")
_KEPT_OF_OBSERVATION = (
    "ROIObservationLabel", "RTROIInterpretedType", "RTROIIdentificationCodeSequence", "ROIPhysicalPropertiesSequence",
    "SegmentedPropertyCategoryCodeSequence", "AnatomicRegionSequence", "MaterialID", "ROIInterpreter",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Contour:
    kind: str
    points: Array

    @property
    def is_closed(self) -> bool:
        return self.kind.startswith("CLOSED")


Contours = Mapping[int, Sequence[Contour]]
"""By ROI number."""


def read_contours(dataset: Dataset) -> Contours:
    """Call this and the next two within `datasets.reading`."""
    found: dict[int, list[Contour]] = {}
    for roi in dataset.ROIContourSequence:
        for contour in roi.get("ContourSequence") or ():
            # As bytes, since pydicom would make an object of each of a million numbers.
            stored = contour.get_item(_CONTOUR_DATA).value or b""
            points = np.array(stored.strip(b" \0").split(b"\\") if stored else (), float).reshape(-1, 3)
            if not np.isfinite(points).all():
                raise ValueError
            if len(points):
                found.setdefault(int(roi.ReferencedROINumber), []).append(Contour(contour.ContourGeometricType, points))
    return found


def frame_of_reference(dataset: Dataset, role: str) -> str:
    frames = {text(roi, "ReferencedFrameOfReferenceUID") for roi in dataset.StructureSetROISequence} - {""}
    if len(frames) > 1:
        raise InputError(f"The {role} has structures in several frames of reference: export those of one scan.")
    return frames.pop() if frames else text(dataset, "FrameOfReferenceUID")


def read_segments(dataset: Dataset, contours: Contours, scan: Grid | None, role: str) -> list[Segment]:
    if len(dataset.StructureSetROISequence) > MOST_SEGMENTS:
        raise InputError(f"The {role} is past the limit of {MOST_SEGMENTS:,} structures.")
    closed = {
        number: [one.points for one in listed if one.is_closed and len(one.points) > 2]
        for number, listed in contours.items()
    }
    everything = [points for listed in closed.values() for points in listed]
    shared = planar.Slabs.of(everything, scan) if everything else None
    drawn, observed = _by_roi(dataset, "ROIContourSequence"), _by_roi(dataset, "RTROIObservationsSequence")
    segments, numbers = [], [int(roi.ROINumber) for roi in dataset.StructureSetROISequence]
    for number, roi in zip(numbers, dataset.StructureSetROISequence, strict=True):
        mask, colour = None, datasets.numbers(drawn.get(number, Dataset()), "ROIDisplayColor")
        if polygons := closed.get(number):
            if not (slabs := shared or planar.Slabs.of(polygons, scan)):
                raise InputError(f"Structure {number} of the {role} has contours that are not in parallel planes.")
            mask = planar.rasterise(polygons, slabs, scan)
        codes = observed.get(number, Dataset())
        segments.append(
            Segment(
                text(roi, "ROIName") or f"Structure {number}",
                number if number > 0 else max(numbers) + 1 - number,
                mask,
                tuple((colour / 255).tolist()) if colour.size == 3 else None,
                fields=terminology.as_fields(codes, "RTROIIdentificationCodeSequence") | {"ID": f"ROI_{number}"},
            )
        )
    return segments


def roi_number(segment: Segment) -> int:
    """Of a segment that `read_segments` made."""
    return int(segment.fields["ID"].removeprefix("ROI_"))


def _by_roi(dataset: Dataset | None, keyword: str, key: str = "ReferencedROINumber") -> dict[int, Dataset]:
    return {int(entry[key].value): entry for entry in (dataset.get(keyword) if dataset else None) or ()}


def carried_contours(
    segment: Segment, original: Sequence[Contour], transform: Transform, scan: Stack, inverse: bool
) -> list[Contour]:
    """The segment's outlines on the scan's slices, with any points and open lines of the `original`."""
    move = transform.to_moving if inverse else transform.to_fixed
    moved = [Contour(one.kind.replace("OPEN_PLANAR", "OPEN_NONPLANAR"), move(one.points)) for one in original]
    closed, traced = [one for one in moved if one.is_closed], list(_traced(segment, transform, scan, inverse))
    # Contours that land on the very slices that the structure reaches need no tracing, and so lose nothing.
    if closed and not transform.deformation:
        slices = [{_slice_of(one, scan) for one in listed} for listed in (closed, traced)]
        if None not in slices[0] and slices[0] >= slices[1]:
            return moved
    return [*traced, *(one for one in moved if not one.is_closed)]


def _traced(segment: Segment, transform: Transform, scan: Stack, inverse: bool) -> Iterator[Contour]:
    if segment.mask is None:
        return
    parts = planar.subdivisions(scan.grid.covering(landing(segment.mask.grid, transform, inverse)))
    if mask := resample_segment(segment, transform, scan.grid.subdivided((1, parts, parts)), inverse).mask:
        first, values = round(map_points(scan.grid.inverse, mask.grid.matrix[:3, 3])[0]), mask.image().values
        for plane in scan.planes[(scan.planes >= first) & (scan.planes < first + len(values))] - first:
            for line in planar.outlines(values[plane], parts):
                yield Contour("CLOSED_PLANAR", map_points(mask.grid.matrix, np.insert(line, 0, plane, 1)))


def _slice_of(contour: Contour, scan: Stack) -> int | None:
    """The number of the frame that the contour lies in."""
    heights, normal = contour.points @ scan.frames[0].normal, scan.frames[0].normal
    index = map_points(scan.grid.inverse, contour.points[0])[0]
    nearest = int(np.abs(scan.planes - index).argmin())
    on_lattice = (scan.grid.matrix[:3, 3] + scan.planes[nearest] * scan.grid.matrix[:3, 0]) @ normal
    misses = (np.abs(heights - height).max() for height in (on_lattice, scan.frames[nearest].position @ normal))
    return nearest if min(misses) < _ON_SLICE_MM else None


def write_structure_set(
    structures: Sequence[tuple[Segment, Sequence[Contour]]], source: Dataset | None, scan: Stack,
    doubts: Sequence[str], path: Path,
) -> None:  # fmt: skip
    """`source` is the structure set that they came from, if they did."""
    with datasets.reading("reference image"):
        label = text(source, "StructureSetLabel") if source else ""
        dataset = derived.new_object(RTStructureSetStorage, "RTSTRUCT", scan, f"Registered {label}".strip(), doubts)
        dataset.update(
            item(
                StructureSetLabel=(f"{derived.DOUBTFUL} {label}".strip() if doubts else label or "Registered")[:16],
                StructureSetDescription=derived.derivation(doubts), StructureSetDate=dataset.pop("ContentDate").value,
                StructureSetTime=dataset.pop("ContentTime").value, OperatorsName=None, ApprovalStatus="UNAPPROVED",
                ReferencedFrameOfReferenceSequence=[_referenced_frame(scan)], StructureSetROISequence=[],
                ROIContourSequence=[], RTROIObservationsSequence=[],
            )
        )  # fmt: skip
        if source:
            earlier = item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)
            dataset.PredecessorStructureSetSequence = [earlier]
        described = _by_roi(source, "StructureSetROISequence", "ROINumber")
        observed = _by_roi(source, "RTROIObservationsSequence")
        for place, (segment, contours) in enumerate(structures, 1):
            number = roi_number(segment) if source else place
            roi = item(ROINumber=number, ROIName=datasets.long_string(segment.name), ROIGenerationAlgorithm=None)
            roi.ReferencedFrameOfReferenceUID = dataset.FrameOfReferenceUID
            derived.take(roi, described.get(number, Dataset()), _KEPT_OF_ROI)
            observation = item(ObservationNumber=place, ReferencedROINumber=number, RTROIInterpretedType=None)
            observation.ROIInterpreter = None
            if source:
                derived.take(observation, observed.get(number, Dataset()), _KEPT_OF_OBSERVATION)
            else:
                observation.update(terminology.as_codes(segment, "RTROIIdentificationCodeSequence"))
            drawn = item(ReferencedROINumber=number)
            if segment.colour:
                drawn.ROIDisplayColor = [round(255 * part) for part in segment.colour]
            if contours:
                drawn.ContourSequence = [_contour_item(contour, scan) for contour in contours]
            dataset.StructureSetROISequence.append(roi)
            dataset.ROIContourSequence.append(drawn)
            dataset.RTROIObservationsSequence.append(observation)
    with datasets.quiet():
        derived.save(dataset, path)


def _referenced_frame(scan: Stack) -> Dataset:
    images = [derived.reference(frame) for frame in scan.frames]
    series = item(SeriesInstanceUID=scan.header.SeriesInstanceUID, ContourImageSequence=images)
    study = item(ReferencedSOPClassUID=_DETACHED_STUDY, ReferencedSOPInstanceUID=scan.header.StudyInstanceUID)
    study.RTReferencedSeriesSequence = [series]
    return item(FrameOfReferenceUID=scan.header.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _contour_item(contour: Contour, scan: Stack) -> Dataset:
    entry, points = item(ContourGeometricType=contour.kind, NumberOfContourPoints=len(contour.points)), contour.points
    if (number := _slice_of(contour, scan)) is not None:
        frame = scan.frames[number]
        entry.ContourImageSequence = [derived.reference(frame)]
        if contour.is_closed:  # the lattice may pass a little beside an uneven slice
            points = points - np.outer((points - frame.position) @ frame.normal, frame.normal)
    data = "\\".join(map(repr, (np.round(points, 4) + 0.0).ravel().tolist())).encode()
    # Implicit VR stores no type, so these bytes are the decimal strings, without an object for each.
    entry.add(DataElement(_CONTOUR_DATA, "OB", data + b" " * (len(data) % 2)))
    return entry
