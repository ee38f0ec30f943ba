"""Writes an RT Dose. It is read as any other stack of frames is."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import RTDoseStorage

from mrfreg.image.grid import Image
from mrfreg.io.dicom import datasets, derived
from mrfreg.io.dicom.datasets import decimals, item, text
from mrfreg.io.dicom.stacks import Stack

_KEPT = (
    "DoseUnits", "DoseType", "DoseSummationType", "ReferencedRTPlanSequence", "TissueHeterogeneityCorrection",
    "ReferencedTreatmentRecordSequence",
)  # fmt: skip
"""Not the dose-volume histograms or the point of normalisation, which described the other scan."""
_LARGEST_STORED = 2e9
"""Within a signed 32-bit integer, which is what some readers take the pixels for."""


def write_dose(
    dose: Image, source: Stack, scan: Stack, registration: Dataset | None, doubts: Sequence[str], path: Path
) -> None:
    """The grid is right-handed and not sheared. `registration` is the object that the dose went through, if any."""
    values, grid = np.nan_to_num(dose.values, copy=False), dose.grid
    scaling, is_signed = f"{(max(values.max(), -float(values.min())) or 1) / _LARGEST_STORED:.3e}", values.min() < 0
    stored = np.empty(grid.shape, "<i4")
    for plane, out in zip(values, stored, strict=True):
        out[...] = np.rint(plane.astype(float) / float(scaling))
    with datasets.reading("dose"):
        description = f"Registered {text(source.header, 'SeriesDescription') or 'dose'}"
        dataset = derived.new_object(RTDoseStorage, "RTDOSE", scan, description, doubts)
        derived.take(dataset, source.header, _KEPT)
        dataset.update(
            item(
                ImageType=["DERIVED", "SECONDARY", "DOSE"], DerivationDescription=derived.derivation(doubts),
                DoseComment=dataset.SeriesDescription, OperatorsName=None, DoseGridScaling=scaling,
                SourceImageSequence=derived.instances(source), ImagePositionPatient=decimals(grid.matrix[:3, 3]),
                ImageOrientationPatient=decimals(grid.axes[:, [2, 1]].T), PixelSpacing=decimals(grid.spacing_mm[1:]),
                SliceThickness=decimals(grid.spacing_mm[0])[0], SamplesPerPixel=1, Rows=grid.shape[1],
                Columns=grid.shape[2], PhotometricInterpretation="MONOCHROME2", BitsAllocated=32, BitsStored=32,
                HighBit=31, PixelRepresentation=int(is_signed), PixelData=stored.tobytes(),
            )
        )  # fmt: skip
        if len(stored) > 1:
            dataset.NumberOfFrames, dataset.FrameIncrementPointer = len(stored), Tag("GridFrameOffsetVector")
            dataset.GridFrameOffsetVector = decimals(grid.spacing_mm[0] * np.arange(len(stored)))
        if registration:
            dataset.SpatialTransformOfDose = "RIGID" if "RegistrationSequence" in registration else "NON_RIGID"
            dataset.ReferencedSpatialRegistrationSequence = [
                item(
                    ReferencedSOPClassUID=registration.SOPClassUID, ReferencedSOPInstanceUID=registration.SOPInstanceUID
                )
            ]
    with datasets.quiet():
        derived.save(dataset, path)
