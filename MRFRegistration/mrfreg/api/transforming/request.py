"""Which way to go through which transform, checked against the frames of reference on either side."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mrfreg.api.provenance import read_given
from mrfreg.api.result import Result
from mrfreg.errors import InputError
from mrfreg.image.grid import Grid
from mrfreg.io.identity import OTHER_PATIENT, Identity
from mrfreg.io.images import Volume
from mrfreg.io.transforms import TransformSource
from mrfreg.runtime.arrays import Array
from mrfreg.transforms import output_grids
from mrfreg.transforms.transform import Transform

if TYPE_CHECKING:
    from pydicom import Dataset

    from mrfreg.io.dicom.stacks import Stack

NOTHING_LANDS = "Nothing of the input lands on the reference: check the direction, and which scan is which."


@dataclass(frozen=True, eq=False)
class Request:
    transform: Transform
    inverse: bool
    doubts: tuple[str, ...]
    grid: str
    output: Path | None
    registration: "Dataset | None"

    @staticmethod
    def of(
        source: TransformSource | Result, inverse: bool, origin: Identity, target: Volume | None, grid: str,
        output: Path | None,
    ) -> "Request":  # fmt: skip
        """`origin` is that of what will be carried."""
        end = target.identity if target else Identity()
        fixed, moving = (origin, end) if inverse else (end, origin)
        stored, run = read_given(source, fixed, moving)
        doubts = [*run.doubts_and_rejection, *_check_frames(run.frames, fixed, moving, inverse)]
        if origin.is_other_patient(end) and (not run.settings or run.settings.subjects == "same"):
            doubts.append(OTHER_PATIENT)
        inverse = inverse != stored.is_reversed
        return Request(stored.as_stored, inverse, tuple(dict.fromkeys(doubts)), grid, output, stored.registration)

    def move(self, points: Array) -> Array:
        return self.transform.to_moving(points) if self.inverse else self.transform.to_fixed(points)

    def output_grid(self, reference: Grid, source: Grid) -> Grid:
        if not output_grids.reaches(source, reference, self.transform, self.inverse):
            raise InputError(NOTHING_LANDS)
        return output_grids.output_grid(self.grid, reference, source, self.transform, self.inverse)


def dicom_scan(reference: Volume) -> "Stack":
    if reference.stack is None or reference.image.kind == "dose":
        raise InputError("A DICOM output needs a DICOM scan as its reference, whose patient and study it joins.")
    return reference.stack


def _check_frames(registered: tuple[str, ...], fixed: Identity, moving: Identity, inverse: bool) -> list[str]:
    """`registered` are the fingerprints of the frames of the two scans that the transform was made for."""
    given = fixed.frame_fingerprint, moving.frame_fingerprint
    if not registered or all(one in ("", expected) for one, expected in zip(given, registered, strict=True)):
        return []
    if all(one in ("", expected) for one, expected in zip(given, registered[::-1], strict=True)):
        cure = "leave out --inverse" if inverse else "add --inverse"
        raise InputError(f"By their frames of reference, the input and the reference are the other way round: {cure}.")
    return ["The input or the reference is in another frame of reference than the scan that was registered."]
