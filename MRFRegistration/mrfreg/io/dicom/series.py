"""Writes a resampled scan as a series of slices in another scan's frame of reference."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from mrfreg.errors import InputError
from mrfreg.image.grid import Image
from mrfreg.image.kinds import Kind
from mrfreg.io.dicom import datasets, derived
from mrfreg.io.dicom.datasets import decimals, item, text
from mrfreg.io.dicom.stacks import Stack
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.resample import cast

_KEPT = (
    "WindowCenter", "WindowWidth", "BodyPartExamined", "Laterality", "ProtocolName", "ContrastBolusAgent",
    "AcquisitionDate", "AcquisitionTime", "LossyImageCompression", "BurnedInAnnotation",
)  # fmt: skip
_KEPT_OF_MODALITY = {
    "CT": ("KVP", "ConvolutionKernel", "RescaleType"),
    "MR": (
        "ScanningSequence", "SequenceVariant", "ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime",
        "EchoTrainLength", "InversionTime", "TriggerTime", "FlipAngle", "MagneticFieldStrength", "SequenceName",
    ),
    # An uptake value is worked out from the series' time and the weight on the day.
    "PT": (
        "SeriesDate", "SeriesTime", "PatientWeight", "PatientSize", "Units", "SUVType", "CountsSource", "SeriesType",
        "CorrectedImage", "DecayCorrection", "DecayFactor", "CollimatorType", "FrameReferenceTime",
        "ActualFrameDuration", "RadiopharmaceuticalInformationSequence", "PatientOrientationCodeSequence",
        "PatientGantryRelationshipCodeSequence", "NumberOfTimeSlices", "NumberOfRRIntervals", "NumberOfTimeSlots",
    ),
}  # fmt: skip
_UNLESS_KEPT: dict[str, dict[str, str | None]] = {
    "CT": {"KVP": None, "AcquisitionNumber": None},
    "MR": {"ScanningSequence": "RM", "SequenceVariant": "NONE"}
    | dict.fromkeys(("ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime", "EchoTrainLength")),
}
_CLASSES = {"CT": uid.CTImageStorage, "MR": uid.MRImageStorage, "PT": uid.PositronEmissionTomographyImageStorage}


def file_names(count: int) -> list[str]:
    return [f"{number:04}.dcm" for number in range(1, count + 1)]


def write_series(image: Image, source: Stack | None, scan: Stack, doubts: Sequence[str], folder: Path) -> None:
    """On the scan's own grid there is one slice for each of its slices, and on any other one for each plane."""
    if image.values.ndim > 3 or image.values.dtype.kind == "c":
        raise InputError("Only a scan with one value in each voxel can be written as a DICOM series.")
    grid, is_same = image.grid, image.grid.matches(scan.grid)
    planes = scan.planes if is_same else np.arange(grid.shape[0])
    with datasets.reading("scan"):
        shared = _shared_header(image, source, scan, doubts)
    is_pet = shared.SOPClassUID == _CLASSES["PT"]
    scale = _scale(image.values, image.kind)
    with datasets.quiet():
        for n, (plane, name) in enumerate(zip(planes, file_names(len(planes)), strict=True)):
            # PET's slices each have a scale of their own, so that faint ones keep their digits.
            slope, dtype = _scale(image.values[plane], image.kind) if is_pet else scale
            values = np.nan_to_num(
                image.values[plane].astype(float), nan=(image.kind or Kind.QUANTITY).fill(image.values)
            )
            position = scan.frames[n].position if is_same else grid.matrix[:3, 3] + plane * grid.matrix[:3, 0]
            dataset = copy.deepcopy(shared)
            dataset.update(
                item(
                    SOPInstanceUID=derived.new_uid(), InstanceNumber=n + 1, ImagePositionPatient=decimals(position),
                    PixelRepresentation=int(dtype.kind == "i"),
                    PixelData=cast(values / slope, dtype).tobytes(),
                )
            )  # fmt: skip
            if slope != 1 or shared.Modality != "MR":
                dataset.RescaleSlope, dataset.RescaleIntercept = decimals([slope, 0])
            if is_pet:
                dataset.NumberOfSlices, dataset.ImageIndex = len(planes), n + 1
            derived.save(dataset, folder / name)


def _shared_header(image: Image, source: Stack | None, scan: Stack, doubts: Sequence[str]) -> Dataset:
    """CT, MR and PET stay what they are. Anything else becomes a secondary capture that keeps its geometry."""
    header, grid = source.header if source else Dataset(), image.grid
    modality = text(header, "Modality") or ("CT" if image.kind is Kind.CT else "OT")
    modality = "OT" if modality == "RTDOSE" else modality
    is_native = modality in ("CT", "MR") or header.get("SOPClassUID") == _CLASSES["PT"]
    description = f"Registered {text(header, 'SeriesDescription')}".strip()
    sop_class = _CLASSES[modality] if is_native else uid.SecondaryCaptureImageStorage
    dataset = derived.new_object(sop_class, modality, scan, description, doubts)
    flavour = {"CT": ["SECONDARY", "AXIAL"], "PT": ["PRIMARY"]}.get(modality, ["SECONDARY", "OTHER"])
    dataset.update(
        item(
            ImageType=["DERIVED", *flavour], DerivationDescription=derived.derivation(doubts),
            DerivationCodeSequence=[derived.code("113085", "Spatial resampling")],
            ImageOrientationPatient=decimals(grid.axes[:, [2, 1]].T), PixelSpacing=decimals(grid.spacing_mm[1:]),
            SliceThickness=decimals(scan.frames[0].thickness_mm if grid.matches(scan.grid) else grid.spacing_mm[0])[0],
            Rows=grid.shape[1], Columns=grid.shape[2], SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16, BitsStored=16, HighBit=15,
        )
    )  # fmt: skip
    if is_native:
        dataset.update(item(**_UNLESS_KEPT.get(modality, {})))
    else:
        dataset.update(item(ConversionType="WSD", PatientOrientation=None, RescaleType="US"))
    if sop_class != _CLASSES["PT"]:
        dataset.PatientPosition = scan.header.get("PatientPosition")
    derived.take(dataset, header, (*_KEPT, *(_KEPT_OF_MODALITY[modality] if is_native else ())))
    if "BodyPartExamined" not in dataset and "Laterality" not in dataset:
        dataset.Laterality = None
    if source:
        dataset.RelatedSeriesSequence = [
            item(
                StudyInstanceUID=header.get("StudyInstanceUID"), SeriesInstanceUID=header.get("SeriesInstanceUID"),
                PurposeOfReferenceCodeSequence=[derived.code("121322", "Source image for image processing operation")],
            )
        ]  # fmt: skip
    return dataset


def _scale(values: Array, kind: Kind | None) -> tuple[float, np.dtype]:
    """The slope and the stored type. Whole numbers that fit are stored as they are."""
    finite = values if values.dtype.kind != "f" else values[np.isfinite(values)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    dtype = np.dtype("<i2" if low < 0 else "<u2")
    reach = max(low / np.iinfo(np.int16).min, high / np.iinfo(dtype).max)
    if reach <= 1 and (values.dtype.kind != "f" or kind is Kind.CT or (finite == np.rint(finite)).all()):
        return 1.0, dtype
    if kind is Kind.LABELS:
        raise InputError("A DICOM series cannot hold labels this large: write a structure set, named .dcm.")
    return float(f"{1.0001 * reach:.6e}"), dtype
