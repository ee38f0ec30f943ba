"""Which series of an export, and which volume of that series, the user means."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mrfreg.errors import InputError, notify
from mrfreg.io.dicom import datasets
from mrfreg.io.dicom.export import OBJECTS, Series, files_of, read_export
from mrfreg.io.dicom.frames import Frame
from mrfreg.io.dicom.stacks import Stack, read_frames, volumes_of

IMAGES = "images"
"""Among the modalities that a role can take, it stands for every series of images."""
_MOST_LISTED = 12
_PHASE = re.compile(r"(?<![\d.-])(\d+(?:\.\d+)?) ?%")
_OVER_PHASES = re.compile(r"\b(t-?)?(mip|minip|avg|ave|average|aip|mean)\b|\d ?%? ?- ?\d+ ?%", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Chosen:
    series: Series
    named_file: Path | None = None
    volume: int | None = None

    def volumes(self, frames: Sequence[Frame], role: str) -> list[list[Frame]]:
        volumes = volumes_of(frames, role)
        if self.volume is not None and self.volume >= len(volumes):
            raise InputError(f"The {role} has no volume {self.volume}: it has {len(volumes)}, counted from 0.")
        return volumes if self.volume is None else [volumes[self.volume]]

    def stack(self, frames: Sequence[Frame], role: str) -> Stack:
        """Of several volumes, the one that was asked for, or that holds the file that was named."""
        volumes = self.volumes(frames, role)
        holding = [volume for volume in volumes if any(frame.path == self.named_file for frame in volume)]
        if len(volumes) > 1 and len(holding) != 1:
            raise InputError(
                f"The {role} is a sequence of {len(volumes)} volumes, with several images at one position: choose one "
                f"by giving the series as {self.series.number or 'UID'}:0 for the first, or use `mrfreg sequence`."
            )
        if len(volumes) > 1:
            notify(f"The {role} is volume {volumes.index(holding[0])} of the {len(volumes)} in its series.")
        return Stack.of((holding or volumes)[0], role)


def choose(path: Path, role: str, wanted: str | None, modalities: Sequence[str]) -> Chosen:
    """`wanted` is a number, a UID or part of a description. Without it, `modalities` are tried in order."""
    candidates, volume = _candidates(path, role, wanted, modalities)
    if len(candidates) > 1:
        raise _ambiguous(candidates, role)
    return Chosen(candidates[0], path, volume)


def choose_phases(path: Path, role: str, wanted: str | None) -> list[Stack]:
    """The volumes of one series, or one from each of the series that a scanner makes for the phases of a breath."""
    candidates, _ = _candidates(path, role, wanted, [IMAGES])
    if len(candidates) == 1:
        return [Stack.of(volume, role) for volume in volumes_of(read_frames(candidates[0], role), role)]
    singles = [one for one in candidates if not _OVER_PHASES.search(one.description.replace("_", " "))]
    percent = {one: float(match[1]) for one in singles if (match := _PHASE.search(one.description))}
    phases = sorted(percent, key=percent.__getitem__) if len(percent) > 1 else singles
    if len({(one.patient_id, one.modality, one.count) for one in phases}) != 1 or len(set(percent.values())) < len(
        percent
    ):
        raise _ambiguous(candidates, role)
    stacks = [Chosen(one).stack(read_frames(one, role), role) for one in phases]
    if not all(stack.grid.matches(stacks[0].grid) for stack in stacks):
        raise _ambiguous(candidates, role)
    notify(f"The frames are the series numbered {', '.join(one.number or '?' for one in phases)}, in that order.")
    return stacks


def _candidates(
    path: Path, role: str, wanted: str | None, modalities: Sequence[str]
) -> tuple[list[Series], int | None]:
    def fits(series: Series, modality: str) -> bool:
        return series.is_images if modality == IMAGES else series.modality == modality

    found, volume = _series_at(path, role), None
    if wanted is not None:
        if not (matching := _matching(found, wanted)) and (match := re.fullmatch(r"(.+):(\d+)", wanted.strip())):
            matching, volume = _matching(found, match[1]), int(match[2])
        if not matching:
            raise InputError(f"The {role} has no such series. It has: {_listed(found)}.")
        found = matching
    for modality in modalities:
        if fitting := [one for one in found if fits(one, modality)]:
            return _most_like_volumes(fitting, role) if modality == IMAGES and len(fitting) > 1 else fitting, volume
    takes = " or ".join(", ".join(modalities).rsplit(", ", 1))
    raise InputError(f"The {role} must be DICOM {takes}, but has only: {_listed(found)}.")


def _series_at(path: Path, role: str) -> list[Series]:
    """One file stands for its series."""
    is_one_file = path.is_file() and path.name.upper() != "DICOMDIR"
    export = read_export([path] if is_one_file else files_of(path))
    if is_one_file and export.series and _may_have_more_slices(export.series[0], role):
        export = read_export({path, *files_of(path)})
    if export.unreadable:
        raise datasets.damaged(role)
    found = [one for one in export.series if not is_one_file or path in one.files] or export.series
    if not found:
        raise InputError(f"The {role} is a folder with no DICOM images: {path}")
    return found


def _may_have_more_slices(series: Series, role: str) -> bool:
    if series.modality in OBJECTS:
        return series.modality == "RTDOSE" and series.count == 1
    return series.is_images and read_frames(series, role)[0].is_placed


def _matching(found: Sequence[Series], wanted: str) -> list[Series]:
    wanted = wanted.strip().casefold()
    tests = (
        lambda one: (
            wanted == one.uid or (wanted.isdecimal() and one.number.isdecimal() and int(wanted) == int(one.number))
        ),
        lambda one: wanted == one.description.casefold(),
        lambda one: not wanted.isdecimal() and wanted in one.description.casefold(),
    )
    return next(filter(None, (list(filter(test, found)) for test in tests)), [])


def _most_like_volumes(candidates: list[Series], role: str) -> list[Series]:
    volumes = [series for series in candidates if _may_be_a_scan(series, role)]
    return volumes or [series for series in candidates if not series.is_scout] or candidates


def _may_be_a_scan(series: Series, role: str) -> bool:
    """Scouts, surveys in three planes and screenshots are not. One that is refused may be the one that is meant."""
    if not series.is_damaged and (series.count < 2 or series.is_scout):
        return False
    try:
        placed = [frame for frame in read_frames(series, role) if frame.is_placed]
    except InputError:
        return True
    facing = Counter(int(abs(frame.normal).argmax()) for frame in placed)
    return len(placed) > 1 and max(facing.values()) > 0.7 * len(placed)


def _ambiguous(candidates: Sequence[Series], role: str) -> InputError:
    return InputError(
        f"The {role} could be any of {len(candidates)} DICOM series ({_listed(candidates)}): `mrfreg series` lists "
        "them, and --fixed-series and the like choose one by number, UID or description."
    )


def _listed(found: Sequence[Series]) -> str:
    more = [f"and {len(found) - _MOST_LISTED} more"] if len(found) > _MOST_LISTED else []
    return "; ".join([*(one.summary for one in found[:_MOST_LISTED]), *more])
