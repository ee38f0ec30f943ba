"""Frames sorted into volumes, each slice where its own header puts it.

SimpleITK's series reader assumes even steps at right angles to the slices, which is wrong for tilted or unevenly
spaced CT.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid
from mrfreg.io.dicom import datasets
from mrfreg.io.dicom.export import Series
from mrfreg.io.dicom.frames import Frame, frames_of
from mrfreg.io.identity import Identity
from mrfreg.runtime.arrays import Array

SAME_PLACE_MM = 0.01
_TOLERANCE_MM = 0.05
_LONGEST_USUAL_GAP_MM = 15


@dataclass(frozen=True, eq=False)
class Stack:
    """One volume of a series."""

    frames: list[Frame]
    """In order along their normal."""
    grid: Grid
    planes: Array
    """The plane of the grid that each frame lies on. Uneven slices leave planes between them."""

    @cached_property
    def header(self) -> Dataset:
        """Of the first file. Use it within `datasets.reading`."""
        return datasets.read(self.frames[0].path, with_pixels=False)

    @property
    def identity(self) -> Identity:
        with datasets.quiet():
            return Identity.of(self.header)

    @property
    def identifying_words(self) -> str:
        """The patient and the series. They may go only in a report whose user asked for them."""
        leads = {
            "PatientName": "", "PatientID": "ID ", "PatientBirthDate": "born ", "Modality": "",
            "SeriesNumber": "series ", "SeriesDescription": "", "StudyDate": "study of ",
        }  # fmt: skip
        with datasets.quiet():
            return ", ".join(lead + text for key, lead in leads.items() if (text := datasets.text(self.header, key)))

    @staticmethod
    def of(frames: Sequence[Frame], role: str) -> "Stack":
        first, positions = frames[0], np.array([frame.position for frame in frames])
        if len(frames) > 1:
            _check_gaps(positions, role)
            origin, step, planes = lattice(positions, role)
        else:
            origin, step, planes = first.position, first.normal * first.thickness_mm, np.zeros(1, int)
        return Stack(list(frames), grid_of(first, origin, step, int(planes[-1]) + 1), planes)


def grid_of(frame: Frame, origin: Array, step: Array, count: int) -> Grid:
    matrix, (across, down) = np.eye(4), frame.orientation.reshape(2, 3)
    matrix[:3] = np.column_stack([step, frame.spacing_mm[0] * down, frame.spacing_mm[1] * across, origin])
    return Grid((count, *frame.shape), matrix)


def read_frames(series: Series, role: str) -> list[Frame]:
    """Without the copies that an export sometimes holds."""
    if series.is_damaged:
        raise datasets.damaged(role)
    with datasets.reading(role):
        frames = [frame for path in series.files for frame in frames_of(datasets.read(path, False), path, role)]
    return list({(one.sop_instance, one.order, one.position.tobytes()): one for one in frames}.values())


def volumes_of(frames: Sequence[Frame], role: str) -> list[list[Frame]]:
    """The phases or echoes of a series, usually just one, without any scout or key image among its slices."""
    placed = [frame for frame in frames if frame.is_placed]
    if not placed:
        raise InputError(f"The {role} has DICOM files that do not say where their slice lies.")
    groups = _parallel_groups([frame for frame in placed if not frame.is_scout] or placed)
    stacks = sorted(map(by_position, groups), key=len, reverse=True)
    if len(stacks) > 1 and (len(stacks[0]) == 1 or len(stacks[1]) > 1):
        raise InputError(
            f"The {role} has slices of different sizes or orientations, which make no one volume: choose another "
            "series, or put one stack's files in a folder by themselves."
        )
    if len({len(place) for place in stacks[0]}) > 1:
        raise InputError(
            f"The {role} has several images at one position and fewer at another: some files are missing, or two "
            "acquisitions overlap."
        )
    return [
        list(volume) for volume in zip(*(sorted(place, key=lambda one: one.order) for place in stacks[0]), strict=True)
    ]


def _parallel_groups(frames: Sequence[Frame]) -> list[list[Frame]]:
    groups: list[list[Frame]] = []
    for frame in frames:
        for group in groups:
            other = group[0]
            turn, stretch = frame.orientation - other.orientation, frame.spacing_mm - other.spacing_mm
            if frame.shape == other.shape and np.abs(turn).max() < 2e-4 and np.abs(stretch).max() < 1e-4:
                group.append(frame)
                break
        else:
            groups.append([frame])
    return groups


def by_position(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Parallel frames in order along their normal, with those at one place together."""
    heights = np.array([frame.position for frame in frames]) @ frames[0].normal
    order = np.argsort(heights, kind="stable")
    return [
        [frames[n] for n in run] for run in np.split(order, np.flatnonzero(np.diff(heights[order]) > SAME_PLACE_MM) + 1)
    ]


def _check_gaps(positions: Array, role: str) -> None:
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.max() > max(_LONGEST_USUAL_GAP_MM, 4 * np.percentile(gaps, 75, method="lower")):
        raise InputError(f"The {role} has a gap of {gaps.max():.0f} mm between two slices: some files are missing.")


def lattice(positions: Array, role: str) -> tuple[Array, Array, Array]:
    """The origin and the longest even step that put a plane on every slice, and each slice's plane."""
    direction = (positions[-1] - positions[0]) / np.linalg.norm(positions[-1] - positions[0])
    distances = (positions - positions[0]) @ direction
    if np.abs(positions - positions[0] - np.outer(distances, direction)).max() > 2 * _TOLERANCE_MM:
        raise InputError(f"The {role} has slices that do not lie along one line: keep just one stack of them.")
    count = len(positions) - 1
    while True:
        planes = np.rint(distances / distances[-1] * count)
        step, start = np.polyfit(planes, distances, 1)
        if np.diff(planes).min() > 0 and np.abs(start + step * planes - distances).max() < 1.9 * _TOLERANCE_MM:
            return positions[0] + start * direction, step * direction, planes.astype(int)
        count += 1
