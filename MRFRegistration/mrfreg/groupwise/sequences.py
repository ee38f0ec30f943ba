"""Aligns the frames of a sequence, to one of them or to their mean."""

from dataclasses import dataclass

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.evaluation.pictures import Pictures
from mrfreg.evaluation.sequence_report import FrameFigures, sequence_page, worst_frame
from mrfreg.groupwise.congealing import congeal
from mrfreg.groupwise.members import MOST_MEMBERS, LazyList
from mrfreg.groupwise.transform_store import TransformStore
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.registration import pipeline
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.preparation import prepare
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.resample import labels_at
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class Motion:
    """Frames count from 0. A transform takes the reference, which lies on `grid`, to its frame."""

    frames: LazyList[Image]
    transforms: TransformStore
    doubts: list[tuple[str, ...]]
    grid: Grid
    dimension: int
    mean: Image | None = None

    def report(self, reference: int | None, pool: Pool, progress: Progress) -> tuple[str, int]:
        """The page, and the number of the worst frame."""
        fixed = self.mean if reference is None else self.frames[reference]
        assert fixed
        tasks = ((fixed, None if n == reference else self.frames[n], one) for n, one in enumerate(self.transforms))
        figures = []
        for found in pool.map(_figures, tasks):
            figures.append(found)
            progress.part(0, 1, "Checking the frames").report(len(figures) / len(self.frames))
        worst, pictures = worst_frame(figures, self.doubts), None
        if figures[worst]:
            scans = prepare(fixed, "reference"), prepare(self.frames[worst], "frame")
            pictures = Pictures((fixed, self.frames[worst]), scans, self.transforms[worst], Transform())
        return sequence_page(figures, self.doubts, pictures), worst

    def resample_labels(self, labels: Image, drawn_on: int, number: int) -> Image:
        """A label map of one frame on the grid of another, in one step."""
        grid, there, back = self.frames[number].grid, self.transforms[drawn_on], self.transforms[number]
        values = np.empty(grid.shape, labels.values.dtype)
        for planes, slab in grid.slabs():
            points = slab.points().reshape(-1, 3)
            points = points if number == drawn_on else there.to_moving(back.to_fixed(points))
            values[planes] = labels_at(labels, points).reshape(slab.shape)
        return Image(values, grid, self.dimension)


def reference_frame(given: int | str, count: int) -> int | None:
    """None stands for the mean."""
    if not 2 <= count <= MOST_MEMBERS:
        raise InputError(f"A sequence needs from 2 to {MOST_MEMBERS:,} frames, not {count:,}.")
    if (text := str(given).strip().lower()) != "mean" and not (text.isdecimal() and int(text) < count):
        raise InputError(f"There is no frame {given}: the sequence has {count}, counted from 0.")
    return None if text == "mean" else int(text)


def frame_of(labels: Image, given: int | None, reference: int | None, frames: LazyList[Image]) -> int:
    """The frame that a label map was drawn on."""
    number = reference if given is None else reference_frame(given, len(frames))
    if number is None:
        raise InputError("With the mean as the reference, say which frame the labels were drawn on.")
    voxels = np.argwhere(labels.values)
    if not frames[number].grid.contains(map_points(labels.grid.matrix, voxels[:: 1 + len(voxels) // 5000])).any():
        raise InputError("The label map is empty, or lies outside its frame.")
    return number


def follow(
    frames: LazyList[Image], reference: int | None, settings: Settings, pool: Pool, progress: Progress
) -> Motion:
    if reference is None:
        group = congeal(frames, settings, "mean", pool, progress)
        doubts = [score.doubts for score in group.scores]
        return Motion(frames, group.transforms, doubts, group.after.grid, group.after.dimension, group.after)
    fixed = frames[reference]
    motion = Motion(frames, TransformStore(), [], fixed.grid, fixed.dimension)
    tasks = ((fixed, None if n == reference else frames[n], settings) for n in range(len(frames)))
    for done, (transform, frame_doubts) in enumerate(pool.map(_to_frame, tasks), 1):
        motion.transforms.append(transform)
        motion.doubts.append(frame_doubts)
        progress.part(0, 1, f"{done} of {len(frames)} frames done").report(done / len(frames))
    return motion


def _to_frame(fixed: Image, frame: Image | None, settings: Settings) -> tuple[Transform, tuple[str, ...]]:
    if frame is None:
        return Transform(), ()
    if not np.nanmin(frame.values) < np.nanmax(frame.values):
        return Transform(), ("It is blank, so it was left where it is.",)
    outcome = pipeline.register(Inputs(fixed, frame), settings)
    return outcome.transform, outcome.doubts


def _figures(fixed: Image, frame: Image | None, transform: Transform) -> FrameFigures | None:
    if frame is None or not np.nanmin(frame.values) < np.nanmax(frame.values):
        return None
    return FrameFigures.of(prepare(fixed, "reference"), prepare(frame, "frame"), transform)
