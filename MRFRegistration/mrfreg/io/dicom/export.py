"""The series in a folder, however it is nested and its files are named."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag
from pydicom.uid import UID, MediaStorageDirectoryStorage

from mrfreg.errors import InputError
from mrfreg.io.dicom import datasets, is_dicom

MOST_FILES = 200_000
OBJECTS = ("RTDOSE", "RTSTRUCT", "SEG", "REG")
"""Modalities in which each file stands by itself."""
_KEYWORDS = (
    "SpecificCharacterSet", "ImageType", "SOPClassUID", "StudyDate", "SeriesDate", "Modality", "SeriesDescription",
    "PatientID", "SeriesInstanceUID", "SeriesNumber", "NumberOfFrames", "Rows", "Columns", "StructureSetLabel",
    "SOPInstanceUID",
)  # fmt: skip
_TAGS = {keyword: Tag(keyword) for keyword in _KEYWORDS}
_FIRST_PIXEL_TAG = 0x7FE00008


@dataclass(eq=False)
class Series:
    """A series of images, or one dose, structure set, segmentation or registration."""

    uid: str
    number: str
    modality: str
    description: str
    date: str
    patient_id: str = field(repr=False)
    files: list[Path] = field(default_factory=list, repr=False)
    sizes: dict[tuple[int, int], int] = field(default_factory=dict)
    """How many images there are of each width and height."""
    is_scout: bool = True
    is_damaged: bool = False

    @property
    def count(self) -> int:
        return sum(self.sizes.values())

    @property
    def is_images(self) -> bool:
        return self.modality not in OBJECTS and (self.count > 0 or self.is_damaged)

    @property
    def summary(self) -> str:
        """For messages, so without the description, which may name the patient."""
        images = f", {self.count} image{'s' if self.count > 1 else ''}" if self.is_images else ""
        return f"number {self.number or '?'}, {self.modality or '?'}{images}"


@dataclass(frozen=True)
class Export:
    series: list[Series]
    unreadable: int
    """How many files are too damaged to tell their series."""


def files_of(path: Path) -> list[Path]:
    """The files that a path stands for: all below a folder or beside a DICOMDIR, or those beside an image."""
    is_whole = path.is_dir() or path.name.upper() == "DICOMDIR"
    files = sorted(islice(_walk(path if path.is_dir() else path.parent, is_whole), MOST_FILES + 1))
    if len(files) > MOST_FILES:
        raise InputError(f"The folder is past the limit of {MOST_FILES:,} files: name one patient's folder.")
    return files


def _walk(folder: Path, is_deep: bool) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if is_deep and not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def read_export(files: Iterable[Path]) -> Export:
    found: dict[tuple[str, ...], Series] = {}
    decoded: dict[tuple[object, ...], Any] = {}
    unreadable = 0
    with datasets.quiet():
        for path in filter(is_dicom, files):
            try:
                header, has_pixels = _header(path, decoded)
            except datasets.DAMAGE:
                unreadable += 1
                continue
            kind = header["SOPClassUID"]
            if kind == MediaStorageDirectoryStorage:
                continue
            # A file that ends before its size does may also end within the UID of its series.
            if has_pixels or header["Rows"] or (header["SeriesInstanceUID"] and "Image Storage" not in kind.name):
                _add(found, path, header, has_pixels)
            else:
                unreadable += 1
    order = sorted(found.values(), key=lambda one: (one.patient_id, one.date, len(one.number), one.number))
    return Export(order, unreadable)


def _header(path: Path, decoded: dict[tuple[object, ...], Any]) -> tuple[dict[str, Any], bool]:
    """Most values repeat from file to file, so each is `decoded` only once."""
    has_pixels = False

    def is_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal has_pixels
        has_pixels = int(tag) >= _FIRST_PIXEL_TAG
        return has_pixels

    with path.open("rb") as stream:
        dataset = read_partial(stream, is_pixels, force=True, specific_tags=list(_TAGS.values()))
    header = dict[str, Any]()
    for keyword, tag in _TAGS.items():
        element = dataset.get_item(tag)
        if keyword == "SOPInstanceUID" and header["Modality"] not in OBJECTS:
            continue
        if isinstance(element, RawDataElement):
            key = keyword, element.value, element.is_little_endian, str(header.get("SpecificCharacterSet"))
            header[keyword] = decoded[key] if key in decoded else decoded.setdefault(key, dataset[tag].value)
        else:
            header[keyword] = element.value if element else None
    header["SOPClassUID"] = UID(header["SOPClassUID"] or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    return header, has_pixels


def _add(found: dict[tuple[str, ...], Series], path: Path, header: dict[str, Any], has_pixels: bool) -> None:
    def text(*keywords: str) -> str:
        values = (str(header[keyword]).strip() for keyword in keywords if header[keyword] is not None)
        return next(filter(None, values), "")

    frames = int(header["NumberOfFrames"] or 1)
    is_dose_plane = text("Modality") == "RTDOSE" and has_pixels and frames == 1
    own_uid = text("SOPInstanceUID") if text("Modality") in OBJECTS and not is_dose_plane else ""
    key = text("SeriesInstanceUID"), own_uid, text("Modality"), text("PatientID")
    if key not in found:
        found[key] = Series(
            own_uid or text("SeriesInstanceUID"), text("SeriesNumber"), text("Modality"),
            text("SeriesDescription", "StructureSetLabel"), text("SeriesDate", "StudyDate"), text("PatientID"),
        )  # fmt: skip
    series = found[key]
    if has_pixels and header["Rows"]:
        size = int(header["Columns"] or 0), int(header["Rows"])
        series.sizes[size] = series.sizes.get(size, 0) + frames
        series.is_scout &= "LOCALIZER" in (header["ImageType"] or ())
    elif "Image Storage" in header["SOPClassUID"].name:
        series.is_damaged = True
    elif series.modality not in OBJECTS:
        return
    if not (own_uid and series.files):  # else it is a copy
        series.files.append(path)


def listing(export: Export) -> list[str]:
    """A table, for a user who asked to see it."""
    rows = [["Number", "Modality", "Description", "Date", "Size"]]
    for one in export.series:
        size = ", ".join(f"{columns} x {rows} x {count}" for (columns, rows), count in one.sizes.items())
        remark = " (damaged)" if one.is_damaged else " (scout)" if one.is_scout and one.count else ""
        date = f"{one.date[:4]}-{one.date[4:6]}-{one.date[6:]}" if len(one.date) == 8 else one.date
        rows.append([one.number, one.modality, one.description, date, size + remark])
    patients = {key: str(n) for n, key in enumerate(dict.fromkeys(one.patient_id for one in export.series), 1)}
    if len(patients) > 1:
        cells = ["Patient", *(patients[one.patient_id] for one in export.series)]
        rows = [[cell, *row] for cell, row in zip(cells, rows, strict=True)]
    if len({one.number for one in export.series} - {""}) < len(export.series):
        rows = [[*row, cell] for cell, row in zip(["UID", *(one.uid for one in export.series)], rows, strict=True)]
    rows = [["".join(letter if letter.isprintable() else " " for letter in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
