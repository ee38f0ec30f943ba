"""Congealing, stitching and sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import SimpleITK as sitk

from mrfreg import presets
from mrfreg.applications.groups import congealing, sequences, stitching
from mrfreg.applications.groups.members import named_doubts, scans_of
from mrfreg.applications.groups.shelf import Shelf
from mrfreg.applications.groups.template import Standing
from mrfreg.errors import InputError, warn_of
from mrfreg.geometry.resample import resample
from mrfreg.io import destination, frames, groups, itk, stored
from mrfreg.io.images import ImageSource, read_image, save_image, suffix_for
from mrfreg.io.transforms import write_transform
from mrfreg.pool import Pool
from mrfreg.progress import Listener, Progress

Folder = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class GroupResult:
    """In the order of the images. A transform takes points of the mean to its image."""

    _transforms: Shelf = field(repr=False)
    _dimension: int = field(repr=False)
    outlier_scores: list[float]
    doubts: tuple[str, ...]
    first_number: int
    """That of the first image, in the doubts and in scores.csv."""
    mean: sitk.Image | None = field(default=None, repr=False)
    mean_before: sitk.Image | None = field(default=None, repr=False)

    @staticmethod
    def of(
        transforms: Shelf, standings: Sequence[Standing], dimension: int, *means: sitk.Image, first: int = 1
    ) -> "GroupResult":
        warn_of(doubts := named_doubts([one.doubts for one in standings], "Image", first))
        return GroupResult(transforms, dimension, [one.outlier_score for one in standings], doubts, first, *means)

    @property
    def transforms(self) -> list[sitk.Transform]:
        return [itk.to_itk_transform(transform, self._dimension) for transform in self._transforms]


def congeal(
    images: Sequence[ImageSource], output: Folder | None = None, preset: presets.PresetSource | None = None, *,
    model: str | None = None, measure: str | None = None, settings: Mapping[str, object] | None = None,
    scheme: str = "mean", processes: int | None = None, scheduler: str | None = None, progress: Listener | None = None,
) -> GroupResult:  # fmt: skip
    """Aligns the images to one another, and writes the folder `output` if given. With no preset, it is affine."""
    resolved = presets.resolve(preset or "group", settings, model or (None if preset else "affine"), measure)
    listed, names = frames.read_images(images), [f"transforms/{stem}.h5" for stem in frames.stems(images)]
    if output:
        destination.check_all(Path(output), [*groups.FILES, *names], images)
    with Pool(processes, scheduler) as pool:
        group = congealing.congeal(listed, resolved, scheme, pool, Progress(progress))
    dimension = group.template.dimension
    if output:
        with destination.staged(Path(output)) as scratch:
            for name, transform in zip(names, group.transforms, strict=True):
                write_transform(transform, dimension, scratch / name)
            for name, mean in (("mean", group.after), ("mean_before", group.before)):
                save_image(mean, scratch / (name + suffix_for(mean.grid)))
            doubtful = stored.doubtful(group.transforms, (one.doubts for one in group.standings))
            groups.write_group(scratch, group.template, group.standings, doubtful)
    return GroupResult.of(group.transforms, group.standings, dimension, *map(itk.of_image, (group.after, group.before)))


def join_group(group: Folder, images: Sequence[ImageSource], *, progress: Listener | None = None) -> GroupResult:
    """Aligns more images to the group saved in a folder, and adds their transforms and scores. The rest stay still."""
    folder, scans = Path(group), scans_of(frames.read_images(images))
    template, earlier, doubtful = groups.read_group(folder)
    names = [f"transforms/{stem}.h5" for stem in frames.stems(images, len(earlier) + 1)]
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"The group already has {taken[0]}: rename the new image if it is another one.")
    transforms, standings = congealing.join(template, scans, Progress(progress))
    with destination.staged(folder) as scratch:
        for name, transform in zip(names, transforms, strict=True):
            write_transform(transform, template.dimension, scratch / name)
        doubtful |= stored.doubtful(transforms, (one.doubts for one in standings))
        groups.write_group(scratch, template, earlier + standings, doubtful)
    return GroupResult.of(transforms, standings, template.dimension, first=len(earlier) + 1)


@dataclass(frozen=True, eq=False)
class StitchResult:
    """A transform takes points of the whole `image` to its station."""

    image: sitk.Image = field(repr=False)
    transforms: list[sitk.Transform] = field(repr=False)
    doubts: tuple[str, ...]


def stitch(
    images: Sequence[ImageSource], preset: presets.PresetSource = "stitching", *,
    settings: Mapping[str, object] | None = None, progress: Listener | None = None,
) -> StitchResult:  # fmt: skip
    """Joins overlapping stations, given in any order, into one volume."""
    found = stitching.stitch(frames.read_images(images), presets.resolve(preset, settings), Progress(progress))
    warn_of(found.doubts)
    transforms = [itk.to_itk_transform(transform, found.image.dimension) for transform in found.transforms]
    return StitchResult(itk.of_image(found.image), transforms, found.doubts)


@dataclass(frozen=True, eq=False)
class SequenceResult:
    """Frames count from 0. A transform takes points of the reference to its frame."""

    _motion: sequences.Motion = field(repr=False)
    doubts: tuple[str, ...]
    doubtful_frames: list[int]

    def transform(self, frame: int) -> sitk.Transform:
        return itk.to_itk_transform(self._motion.transforms[frame], self._motion.dimension)

    def carry(self, labels: ImageSource, drawn_on: int, frame: int) -> sitk.Image:
        """A label map of the frame `drawn_on`, carried to another."""
        return itk.of_image(self._motion.carry(read_image(labels, "label map"), drawn_on, frame))


def register_sequence(
    sequence: ImageSource | Sequence[ImageSource], output: Folder | None = None,
    preset: presets.PresetSource = "general", *, reference: int | str = 0, labels: ImageSource | None = None,
    labels_frame: int | None = None, warped: bool = False, model: str | None = None, measure: str | None = None,
    settings: Mapping[str, object] | None = None, processes: int | None = None, scheduler: str | None = None,
    progress: Listener | None = None,
) -> SequenceResult:  # fmt: skip
    """Aligns every frame to the `reference` frame, or to the "mean". `labels` and `warped` add files to `output`."""
    resolved, listed = presets.resolve(preset, settings, model, measure), frames.read_frames(sequence)
    fixed = sequences.reference_frame(reference, len(listed))
    contours = None if labels is None else read_image(labels, "label map")
    drawn_on = 0 if contours is None else sequences.frame_of(contours, labels_frame, fixed, listed)
    numbers, suffix = [f"{n:0{len(str(len(listed) - 1))}}" for n in range(len(listed))], suffix_for(listed[0].grid)
    kinds = {"transforms": ".h5"} | {
        kind: suffix for kind, asked in (("labels", contours), ("warped", warped)) if asked
    }
    if output:
        names = [f"{kind}/{number}{ending}" for kind, ending in kinds.items() for number in numbers]
        sources = [*(sequence if isinstance(sequence, list | tuple) else [sequence]), labels]
        names += ["sequence.json", *[f"mean{suffix}"] * (fixed is None)]
        destination.check_all(Path(output), names, sources, ("labels", "warped"))
    with Pool(processes, scheduler) as pool:
        motion = sequences.follow(listed, fixed, resolved, pool, Progress(progress))
    if output:
        with destination.staged(Path(output)) as scratch:
            for n, (number, transform) in enumerate(zip(numbers, motion.transforms, strict=True)):
                write_transform(transform, motion.dimension, scratch / "transforms" / f"{number}.h5")
                if contours:
                    save_image(motion.carry(contours, drawn_on, n), scratch / "labels" / (number + suffix))
                if warped:
                    save_image(resample(listed[n], transform, motion.grid), scratch / "warped" / (number + suffix))
            if motion.mean:
                save_image(motion.mean, scratch / f"mean{suffix}")
            facts = {"reference": "mean" if fixed is None else fixed, "doubts": motion.doubts}
            more = {"doubtful": stored.doubtful(motion.transforms, motion.doubts), "settings": resolved.as_dict()}
            stored.write_index(scratch, "sequence", facts | more)
    warn_of(doubts := named_doubts(motion.doubts, "Frame", 0))
    return SequenceResult(motion, doubts, [n for n, own in enumerate(motion.doubts) if own])
