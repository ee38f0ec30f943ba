"""Congealing, stitching and sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import SimpleITK as sitk

from mrfreg.config import presets
from mrfreg.errors import InputError, warn_of
from mrfreg.groupwise import congealing, group_folder, image_lists, sequences, stitching
from mrfreg.groupwise.members import named_doubts, scans_of
from mrfreg.groupwise.template import OutlierScore
from mrfreg.groupwise.transform_store import TransformStore
from mrfreg.io import destination, folder_index, itk_objects
from mrfreg.io.images import ImageSource, SeriesChoice, save_image, suffix_for
from mrfreg.io.itk_transform_file import write_transform
from mrfreg.io.structures import read_label_map
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Listener, Progress
from mrfreg.transforms.resample import resample_volume

Folder = str | PathLike[str]


@dataclass(frozen=True, eq=False)
class GroupResult:
    """In the order of the images. A transform takes points of the mean to its image."""

    _transforms: TransformStore = field(repr=False)
    _dimension: int = field(repr=False)
    outlier_scores: list[float]
    doubts: tuple[str, ...]
    first_number: int
    """That of the first image, in the doubts and in scores.csv."""
    mean: sitk.Image | None = field(default=None, repr=False)
    mean_before: sitk.Image | None = field(default=None, repr=False)

    @staticmethod
    def of(
        transforms: TransformStore, scores: Sequence[OutlierScore], dimension: int, *means: sitk.Image, first: int = 1
    ) -> "GroupResult":
        warn_of(doubts := named_doubts([one.doubts for one in scores], "Image", first))
        return GroupResult(transforms, dimension, [one.outlier_score for one in scores], doubts, first, *means)

    @property
    def transforms(self) -> list[sitk.Transform]:
        return [itk_objects.to_itk_transform(transform, self._dimension) for transform in self._transforms]


def congeal(
    images: Sequence[ImageSource], output: Folder | None = None, preset: presets.PresetSource | None = None, *,
    model: str | None = None, measure: str | None = None, settings: Mapping[str, object] | None = None,
    scheme: str = "mean", processes: int | None = None, scheduler: str | None = None, progress: Listener | None = None,
) -> GroupResult:  # fmt: skip
    """Aligns images to one another, with none of them as the reference.

    Args:
        images: Two or more, all volumes or all slices in one plane.
        output: A folder for the transforms, means and scores, which later images can join.
        preset: A preset's name, the path of a preset file or `report.json`, or a result's `settings`. With none,
            the group is aligned affinely.
        model: "translation", "rigid", "similarity", "affine" or "bspline", in place of the preset's.
        measure: A similarity measure's name, in place of the preset's.
        settings: Changes to the preset by key, as in `{"stiffness": 2}`; see docs/settings.md.
        scheme: "mean" aligns each image to the mean; "pairs" to all the others, which is slow.
        processes: How many local processes share the work. By default one for each core, up to four.
        scheduler: The address of a Dask scheduler, whose workers then do the work instead.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        For each image, the transform from the mean to it and an outlier score from 0 to 1.

    Example:
        >>> group = mrfreg.congeal(["a.nii.gz", "b.nii.gz", "c.nii.gz"], "group", model="rigid")
    """
    resolved = presets.resolve(preset or "group", settings, model or (None if preset else "affine"), measure)
    listed, names = image_lists.read_images(images), [f"transforms/{stem}.h5" for stem in image_lists.stems(images)]
    if output:
        destination.check_all(Path(output), [*group_folder.FILES, *names], images)
    with Pool(processes, scheduler) as pool:
        group = congealing.congeal(listed, resolved, scheme, pool, Progress(progress))
    dimension = group.template.dimension
    if output:
        with destination.staged_results(Path(output)) as scratch:
            for name, transform, score in zip(names, group.transforms, group.scores, strict=True):
                write_transform(transform, dimension, scratch / name, score.doubts)
            for name, mean in (("mean", group.after), ("mean_before", group.before)):
                save_image(mean, scratch / (name + suffix_for(mean.grid)))
            doubtful = folder_index.doubtful(group.transforms, (one.doubts for one in group.scores))
            group_folder.write_group(scratch, group.template, group.scores, doubtful)
    return GroupResult.of(
        group.transforms, group.scores, dimension, *map(itk_objects.of_image, (group.after, group.before))
    )


def join_group(group: Folder, images: Sequence[ImageSource], *, progress: Listener | None = None) -> GroupResult:
    """Aligns more images to a saved group, whose members stay still.

    Args:
        group: The folder that `congeal` wrote. It gains the new transforms and scores.
        images: The new images.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        The transforms and outlier scores of the new images alone.

    Example:
        >>> mrfreg.join_group("group", ["d.nii.gz"]).outlier_scores
    """
    folder, scans = Path(group), scans_of(image_lists.read_images(images))
    template, earlier, doubtful = group_folder.read_group(folder)
    names = [f"transforms/{stem}.h5" for stem in image_lists.stems(images, len(earlier) + 1)]
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"The group already has {taken[0]}: rename the new image if it is another one.")
    transforms, scores = congealing.join(template, scans, Progress(progress))
    with destination.staged_results(folder) as scratch:
        for name, transform, score in zip(names, transforms, scores, strict=True):
            write_transform(transform, template.dimension, scratch / name, score.doubts)
        doubtful |= folder_index.doubtful(transforms, (one.doubts for one in scores))
        group_folder.write_group(scratch, template, earlier + scores, doubtful)
    return GroupResult.of(transforms, scores, template.dimension, first=len(earlier) + 1)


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
    """Joins overlapping MR stations into one volume (thesis §4.2.3).

    Args:
        images: From 2 to 64 stations in any order, placed by their headers.
        preset: A preset's name, the path of a preset file or `report.json`, or a result's `settings`.
        settings: Changes to the preset by key, as in `{"stiffness": 2}`; see docs/settings.md.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        The whole volume, and the transform from it to each station.

    Example:
        >>> whole = mrfreg.stitch(["chest.nrrd", "abdomen.nrrd", "pelvis.nrrd"]).image
    """
    stitched = stitching.stitch(image_lists.read_images(images), presets.resolve(preset, settings), Progress(progress))
    warn_of(stitched.doubts)
    transforms = [
        itk_objects.to_itk_transform(transform, stitched.image.dimension) for transform in stitched.transforms
    ]
    return StitchResult(itk_objects.of_image(stitched.image), transforms, stitched.doubts)


@dataclass(frozen=True, eq=False)
class SequenceResult:
    """Frames count from 0. A transform takes points of the reference to its frame."""

    _motion: sequences.Motion = field(repr=False)
    doubts: tuple[str, ...]
    doubtful_frames: list[int]
    worst_frame: int

    def transform(self, frame: int) -> sitk.Transform:
        return itk_objects.to_itk_transform(self._motion.transforms[frame], self._motion.dimension)

    def carry(self, labels: ImageSource, drawn_on: int, frame: int) -> sitk.Image:
        """A label map of the frame `drawn_on`, carried to another."""
        return itk_objects.of_image(
            self._motion.resample_labels(read_label_map(labels, "label map", self._motion.grid), drawn_on, frame)
        )


def register_sequence(
    sequence: ImageSource | Sequence[ImageSource], output: Folder | None = None,
    preset: presets.PresetSource = "general", *, series: SeriesChoice = None, reference: int | str = 0,
     labels: ImageSource | None = None,
    labels_frame: int | None = None, warped: bool = False, model: str | None = None, measure: str | None = None,
    settings: Mapping[str, object] | None = None, processes: int | None = None, scheduler: str | None = None,
    progress: Listener | None = None,
) -> SequenceResult:  # fmt: skip
    """Aligns every frame of a sequence to one of them, or to their mean.

    Args:
        sequence: A 4D image, a DICOM export of phases or echoes, or one image for each frame.
        output: A folder for the transforms and the report, and for any label maps and warped frames.
        preset: A preset's name, the path of a preset file or `report.json`, or a result's `settings`.
        series: In an export of several sequences: a number, a UID or part of a description.
        reference: The number of a frame, counted from 0, or "mean".
        labels: A label map of one frame, to be written for every frame.
        labels_frame: The frame that `labels` was drawn on. By default the reference.
        warped: Also write each frame resampled onto the reference.
        model: "translation", "rigid", "similarity", "affine" or "bspline", in place of the preset's.
        measure: A similarity measure's name, in place of the preset's.
        settings: Changes to the preset by key, as in `{"stiffness": 2}`; see docs/settings.md.
        processes: How many local processes share the work. By default one for each core, up to four.
        scheduler: The address of a Dask scheduler, whose workers then do the work instead.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        The transform from the reference to each frame, and the frames that are doubtful.

    Example:
        >>> motion = mrfreg.register_sequence("breathing.nii.gz", "motion", "breathing", labels="tumour.nrrd")
    """
    resolved, listed = presets.resolve(preset, settings, model, measure), image_lists.read_frames(sequence, series)
    fixed = sequences.reference_frame(reference, len(listed))
    contours = None if labels is None else read_label_map(labels, "label map", listed[0].grid)
    drawn_on = 0 if contours is None else sequences.frame_of(contours, labels_frame, fixed, listed)
    numbers, suffix = [f"{n:0{len(str(len(listed) - 1))}}" for n in range(len(listed))], suffix_for(listed[0].grid)
    kinds = {"transforms": ".h5"} | {
        kind: suffix for kind, asked in (("labels", contours), ("warped", warped)) if asked
    }
    if output:
        names = [f"{kind}/{number}{ending}" for kind, ending in kinds.items() for number in numbers]
        sources = [*(sequence if isinstance(sequence, list | tuple) else [sequence]), labels]
        names += ["sequence.json", "report.html", *([f"mean{suffix}"] if fixed is None else [])]
        destination.check_all(Path(output), names, sources, ("labels", "warped"))
    with Pool(processes, scheduler) as pool:
        motion = sequences.follow(listed, fixed, resolved, pool, Progress(progress).part(0, 0.85))
        page, worst = motion.report(fixed, pool, Progress(progress).part(0.85, 1))
    if output:
        with destination.staged_results(Path(output)) as scratch:
            for n, (number, transform) in enumerate(zip(numbers, motion.transforms, strict=True)):
                write_transform(transform, motion.dimension, scratch / "transforms" / f"{number}.h5", motion.doubts[n])
                if contours:
                    save_image(motion.resample_labels(contours, drawn_on, n), scratch / "labels" / (number + suffix))
                if warped:
                    save_image(
                        resample_volume(listed[n], transform, motion.grid), scratch / "warped" / (number + suffix)
                    )
            if motion.mean:
                save_image(motion.mean, scratch / f"mean{suffix}")
            (scratch / "report.html").write_text(page, "utf-8")
            facts = {"reference": "mean" if fixed is None else fixed, "doubts": motion.doubts, "worst_frame": worst}
            more = {"doubtful": folder_index.doubtful(motion.transforms, motion.doubts), "settings": resolved.as_dict()}
            folder_index.write_index(scratch, "sequence", facts | more)
    warn_of(doubts := named_doubts(motion.doubts, "Frame", 0))
    return SequenceResult(motion, doubts, [n for n, frame_doubts in enumerate(motion.doubts) if frame_doubts], worst)
