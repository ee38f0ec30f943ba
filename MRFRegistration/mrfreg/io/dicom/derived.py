"""What every object that this program writes has in common: it joins a scan's patient, study and frame of reference."""

import copy
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from pydicom import Dataset, dcmwrite
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian, generate_uid

from mrfreg import __version__
from mrfreg.errors import InputError
from mrfreg.io.dicom.datasets import item, number, text
from mrfreg.io.dicom.frames import Frame
from mrfreg.io.dicom.stacks import Stack

MAKER = "MRFRegistration"
DOUBTFUL = "DOUBTFUL"
_REQUIRED = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime",
    "ReferringPhysicianName", "StudyID", "AccessionNumber", "FrameOfReferenceUID", "PositionReferenceIndicator",
)  # fmt: skip
_OPTIONAL = (
    "IssuerOfPatientID", "OtherPatientIDsSequence", "PatientAge", "PatientSize", "PatientWeight", "StudyDescription",
    "PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence",
)  # fmt: skip
_NUMBER_OFFSET = 1000


def new_uid() -> str:
    return str(generate_uid())


def new_object(sop_class: str, modality: str, scan: Stack, description: str, doubts: Sequence[str]) -> Dataset:
    """Call it within `datasets.reading`."""
    if not all(text(scan.header, key) for key in ("StudyInstanceUID", "FrameOfReferenceUID")):
        raise InputError("The scan's DICOM files name no study or frame of reference for the output to join.")
    now = datetime.now()
    dataset = item(
        SOPClassUID=sop_class, SOPInstanceUID=new_uid(), SeriesInstanceUID=new_uid(), Modality=modality,
        SeriesNumber=(int(number(scan.header, "SeriesNumber")) + _NUMBER_OFFSET) % 2**31, InstanceNumber=1,
        SeriesDescription=f"{DOUBTFUL} {description}"[:64] if doubts else description[:64],
        Manufacturer=MAKER, ManufacturerModelName=MAKER, SoftwareVersions=__version__, DeviceSerialNumber="1",
        **dict.fromkeys(_REQUIRED),
    )  # fmt: skip
    for moment in ("InstanceCreation", "Series", "Content"):
        dataset.update(item(**{f"{moment}Date": f"{now:%Y%m%d}", f"{moment}Time": f"{now:%H%M%S}"}))
    take(dataset, scan.header, (*_REQUIRED, *_OPTIONAL))
    return dataset


def take(dataset: Dataset, source: Dataset, keywords: Iterable[str]) -> None:
    source.decode()  # while its own character set is still at hand
    for keyword in keywords:
        if keyword in source:
            dataset[keyword] = copy.deepcopy(source[keyword])


def derivation(doubts: Sequence[str]) -> str:
    return " ".join([f"Resampled through a registration by {MAKER}.", *(f"Doubtful: {one}" for one in doubts)])[:1024]


def code(value: str, meaning: str, scheme: str = "DCM") -> Dataset:
    return item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def reference(frame: Frame) -> Dataset:
    entry = item(ReferencedSOPClassUID=frame.sop_class, ReferencedSOPInstanceUID=frame.sop_instance)
    if frame.is_one_of_many:
        entry.ReferencedFrameNumber = frame.index + 1
    return entry


def instances(stack: Stack) -> list[Dataset]:
    classes = {frame.sop_instance: frame.sop_class for frame in stack.frames}
    return [item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=uid) for uid, kind in classes.items()]


def list_references(dataset: Dataset, stacks: Iterable[Stack]) -> None:
    """The Common Instance Reference module."""
    for stack in stacks:
        series = item(SeriesInstanceUID=stack.header.SeriesInstanceUID, ReferencedInstanceSequence=instances(stack))
        if (study := text(stack.header, "StudyInstanceUID")) == dataset.StudyInstanceUID:
            dataset.ReferencedSeriesSequence = [*dataset.get("ReferencedSeriesSequence", ()), series]
        else:
            other = item(StudyInstanceUID=study, ReferencedSeriesSequence=[series])
            dataset.StudiesContainingOtherReferencedInstancesSequence = [other]


def save(dataset: Dataset, path: Path) -> None:
    """In the one encoding that every receiver must take. Explicit VR could not hold a long contour either."""
    if not _is_ascii(dataset):
        dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    dcmwrite(path, dataset, enforce_file_format=True)


def _is_ascii(dataset: Dataset) -> bool:
    for element in dataset.elements():
        if element.VR == "SQ" and not all(map(_is_ascii, dataset[element.tag].value)):
            return False
        if element.VR in ("PN", "LO", "SH", "ST", "LT", "UT", "UC") and not str(dataset[element.tag].value).isascii():
            return False
    return True
