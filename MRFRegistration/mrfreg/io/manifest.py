"""The hidden file in a result folder that lists what this program wrote there, and what is known of its transforms."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mrfreg.errors import InputError
from mrfreg.io.text import read_json

NAME, FORMAT_VERSION = ".mrfreg.json", 1
_PAIR = ("transform.h5", "warped.nii.gz", "warped.nrrd", "report.json", "report.html")
_FIELDS = ("displacement.nrrd", "inverse.nrrd", "jacobian.nrrd", "uncertainty.nrrd")
_FILES_BESIDE = {
    "report.json": _PAIR,
    "batch.json": (*_PAIR, "batch.json"),
    "group.json": ("group.json", "scores.csv", "template.nrrd", "mean.*", "mean_before.*", "transforms/*.h5"),
    "sequence.json": ("sequence.json", "report.html", "mean.*", "transforms/*.h5", "labels/*", "warped/*"),
    "radiographs.json": ("radiographs.json", "transform.h5", "view*.png"),
}
"""A folder of version 1, or one that was copied without its hidden files, is known by its index."""
_DEMO = ("ct.nii.gz", "mr.nii.gz", "ct_points.csv", "mr_points.csv", "before_after.png")


@dataclass
class TransformRecord:
    """What must follow a transform into other commands."""

    doubts: list[str] = field(default_factory=list)
    rejection: str | None = None
    """The user's comment, if they rejected it."""
    frames: list[str] = field(default_factory=list)
    """Fingerprints of the fixed and the moving frame of reference, if both scans were DICOM."""


@dataclass
class Manifest:
    checksums: dict[str, str] = field(default_factory=dict)
    """By each file's path within the folder."""
    transform_in: dict[str, str] = field(default_factory=dict)
    """For each file that holds a transform, in whatever form: that transform's digest."""
    records: dict[str, TransformRecord] = field(default_factory=dict)
    """By digest."""

    @staticmethod
    def of(folder: Path, asked_for: Iterable[str] = ()) -> "Manifest":
        """Without a manifest, the index does not say whose the optional images are; those `asked_for` count as ours."""
        if not (folder / NAME).is_file():
            patterns = [name for index, names in _FILES_BESIDE.items() if _is_index(folder / index) for name in names]
            if _PAIR[0] in patterns:
                patterns += [*set(_FIELDS) & set(asked_for), *(_DEMO if (folder / _DEMO[-1]).exists() else ())]
            files = [file for pattern in patterns for file in folder.glob(pattern) if file.is_file()]
            manifest = Manifest({file.relative_to(folder).as_posix(): checksum(file) for file in files})
            if "transform_digest" in (report := read_report(folder)):
                verdict = report["verdict"] or {"accepted": True}
                record = TransformRecord(report["doubts"], None if verdict["accepted"] else verdict["comment"])
                manifest.records[report["transform_digest"]] = record
            return manifest
        stored = read_json(folder / NAME, "folder's list of results")
        try:
            if stored["format_version"] != FORMAT_VERSION:
                raise InputError(f"The results in {folder} were written by a newer release: choose another folder.")
            records = {digest: TransformRecord(**record) for digest, record in stored["records"].items()}
            return Manifest(dict(stored["checksums"]), dict(stored["transform_in"]), records)
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"The folder's list of results is damaged: {folder / NAME}") from None

    def owns(self, folder: Path, name: str) -> bool:
        """Whether the file is there, and still as this program wrote it."""
        return name in self.checksums and (folder / name).is_file() and checksum(folder / name) == self.checksums[name]

    def digest_in(self, path: Path) -> str | None:
        """Of the transform that a file in the folder was made from."""
        return self.transform_in.get(path.name) if self.owns(path.parent, path.name) else None

    def write(self, folder: Path) -> None:
        head = {"format": "mrfreg-manifest", "format_version": FORMAT_VERSION}
        (folder / NAME).write_text(json.dumps(head | asdict(self), indent=2) + "\n", "utf-8")


def checksum(path: Path) -> str:
    total = 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            total = zlib.crc32(block, total)
        return f"{stream.tell()}:{total:08x}"


def read_report(folder: Path) -> dict[str, Any]:
    """Empty unless the folder has a report of this program's."""
    if not _is_index(path := folder / "report.json"):
        return {}
    report: dict[str, Any] = read_json(path, "report")
    if not {"transform_digest", "doubts", "verdict", "settings", "figures"} <= set(report):
        raise InputError(f"The report is damaged: {path}")
    return report


def _is_index(path: Path) -> bool:
    try:
        return str(read_json(path, "index")["format"]).startswith("mrfreg-")
    except (InputError, KeyError, TypeError):
        return False
