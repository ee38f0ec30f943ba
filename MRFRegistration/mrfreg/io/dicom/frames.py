"""Where each frame of a file lies, how its values are scaled, and which volume of a series it belongs to."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from mrfreg.errors import InputError
from mrfreg.io.dicom.datasets import number, numbers, text
from mrfreg.runtime.arrays import Array

_TELL_VOLUMES_APART = (
    "TemporalPositionIndex", "TemporalPositionIdentifier", "NominalPercentageOfRespiratoryPhase",
    "NominalPercentageOfCardiacPhase", "NominalCardiacTriggerDelayTime", "TriggerTime", "EchoNumbers",
    "EffectiveEchoTime", "EchoTime", "DiffusionBValue", "FrameReferenceTime", "AcquisitionNumber", "InstanceNumber",
)  # fmt: skip
_COMPONENTS = ("ComplexImageComponent", "ImageType")
_USED = (
    *_TELL_VOLUMES_APART, *_COMPONENTS, "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing",
    "SliceThickness", "SpacingBetweenSlices", "RescaleSlope", "RescaleIntercept", "FrameType",
    "ReferencedSegmentNumber",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path = field(repr=False)
    index: int
    """Within its file."""
    sop_class: str
    sop_instance: str = field(repr=False)
    is_one_of_many: bool
    shape: tuple[int, int]
    position: Array
    """Of the first pixel's centre. Like the next two, it is empty if the file does not say."""
    orientation: Array
    spacing_mm: Array
    thickness_mm: float
    slope: float
    intercept: float
    is_scout: bool
    order: tuple[object, ...]
    """Sorts the frames at one position into their volumes."""
    segment: int

    @property
    def is_placed(self) -> bool:
        sizes = self.position.size, self.orientation.size, self.spacing_mm.size
        return sizes == (3, 6, 2) and bool(self.spacing_mm.all() and np.linalg.norm(self.normal) > 0.9)

    @property
    def normal(self) -> Array:
        return np.cross(self.orientation[:3], self.orientation[3:])


def frames_of(dataset: Dataset, path: Path, role: str) -> Iterator[Frame]:
    _refuse_tiles(dataset, role)
    count = int(dataset.get("NumberOfFrames") or 1)
    shared = Dataset()
    detectors = dataset.get("DetectorInformationSequence") if "RECON TOMO" in text(dataset, "ImageType") else None
    for source in (*(detectors or ())[:1], dataset, *_macros(dataset.get("SharedFunctionalGroupsSequence"), 0)):
        _gather(shared, source)
    if per_frame := dataset.get("PerFrameFunctionalGroupsSequence"):
        for index in range(count):
            own = Dataset(dict(shared.items()))
            for source in _macros(per_frame, index):
                _gather(own, source)
            yield _frame(dataset, own, path, index, count)
        return
    first = _frame(dataset, shared, path, 0, count)
    offsets = numbers(dataset, "GridFrameOffsetVector")
    if offsets.size < count and (step := number(shared, "SpacingBetweenSlices")):
        offsets = step * np.arange(count)
    if count > 1 and (offsets.size < count or not first.is_placed):
        raise InputError(f"The {role} has several frames in one DICOM file, and does not say where each lies.")
    yield first
    for index in range(1, count):  # a dose's offsets may count from its first plane, or from the origin
        yield replace(first, index=index, position=first.position + (offsets[index] - offsets[0]) * first.normal)


def _macros(groups: list[Dataset] | None, index: int) -> Iterator[Dataset]:
    """The items of one frame's functional groups. A vendor's private groups are left out."""
    for element in groups[index] if groups else ():
        if element.VR == "SQ" and element.value and not element.is_private:
            yield element.value[0]


def _gather(into: Dataset, source: Dataset) -> None:
    for keyword in _USED:
        if keyword in source and not source[keyword].is_empty:
            into[keyword] = source[keyword]


def _frame(dataset: Dataset, own: Dataset, path: Path, index: int, count: int) -> Frame:
    is_dose = text(dataset, "Modality") == "RTDOSE"
    return Frame(
        path,
        index,
        text(dataset, "SOPClassUID"),
        text(dataset, "SOPInstanceUID"),
        count > 1,
        (int(dataset.Rows), int(dataset.Columns)),
        numbers(own, "ImagePositionPatient"),
        numbers(own, "ImageOrientationPatient"),
        numbers(own, "PixelSpacing"),
        abs(number(own, "SpacingBetweenSlices") or number(own, "SliceThickness")) or 1.0,
        float(dataset.DoseGridScaling) if is_dose else number(own, "RescaleSlope") or 1.0,
        0.0 if is_dose else number(own, "RescaleIntercept"),
        "LOCALIZER" in text(own, "ImageType") + text(own, "FrameType"),
        (*(text(own, key) for key in _COMPONENTS), *(number(own, key) for key in _TELL_VOLUMES_APART), index),
        int(number(own, "ReferencedSegmentNumber")),
    )


def _refuse_tiles(dataset: Dataset, role: str) -> None:
    """Their geometry is in private tags."""
    image_type = list(dataset.get("ImageType") or ())
    if "MOSAIC" in image_type or "VFRAME" in image_type:
        raise InputError(
            f"The {role} is a mosaic, with its slices as tiles in a grid: convert it to NIfTI with dcm2niix."
        )
