"""Building an atlas, and segmenting with one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import SimpleITK as sitk

from mrfreg.api.groups import Folder, GroupResult
from mrfreg.config import presets
from mrfreg.errors import InputError, warn_of
from mrfreg.groupwise import atlas as atlases
from mrfreg.groupwise import image_lists
from mrfreg.groupwise.atlas_folder import check_place, read_atlas, write_atlas
from mrfreg.groupwise.members import ordinal
from mrfreg.io import destination, itk_objects
from mrfreg.io.images import ImageSource, read_image
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Listener, Progress


def build_atlas(
    images: Sequence[ImageSource], labels: Sequence[ImageSource], output: Folder,
    preset: presets.PresetSource = "group", *, names: Mapping[int, str] | None = None, with_scans: bool = True,
    settings: Mapping[str, object] | None = None, processes: int | None = None, scheduler: str | None = None,
    progress: Listener | None = None,
) -> GroupResult:  # fmt: skip
    """Congeals labelled images into a statistical atlas (thesis §4.2.2).

    Args:
        images: Two or more, of one anatomy and contrast.
        labels: A label map for each, in the same order.
        output: An empty or new folder for the atlas.
        preset: A preset's name, the path of a preset file or `report.json`, or a result's `settings`.
        names: The name of each label value.
        with_scans: Keep the training scans in the atlas, which label fusion needs.
        settings: Changes to the preset by key, as in `{"stiffness": 2}`; see docs/settings.md.
        processes: How many local processes share the work. By default one for each core, up to four.
        scheduler: The address of a Dask scheduler, whose workers then do the work instead.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        The transforms and outlier scores of the training images.

    Example:
        >>> mrfreg.build_atlas(["a.nrrd", "b.nrrd"], ["a-labels.nrrd", "b-labels.nrrd"], "atlas", names={1: "liver"})
    """
    lists = image_lists.read_images(images), image_lists.read_images(labels, "label map")
    resolved = presets.resolve(preset, settings)
    _check_order(images, labels)
    destination.check(Path(output), [], [])
    check_place(Path(output))
    with Pool(processes, scheduler) as pool:
        atlas, group = atlases.build(*lists, names or {}, resolved, pool, Progress(progress))
    with destination.staged(Path(output)) as scratch:
        write_atlas(atlas, scratch, with_scans)
    return GroupResult.of(group.transforms, group.scores, atlas.template.dimension, itk_objects.of_image(group.after))


def _check_order(images: Sequence[ImageSource], labels: Sequence[ImageSource]) -> None:
    image_stems, label_stems = (
        [None if isinstance(one, sitk.Image) else image_lists.stem(one) for one in part] for part in (images, labels)
    )
    places = {stem: number for number, stem in enumerate(image_stems, 1) if stem}
    for number, (image, label) in enumerate(zip(image_stems, label_stems, strict=False), 1):
        if label in places and label != image:
            raise InputError(
                f"The {ordinal(number)} label map is named like the {ordinal(places[label])} image: "
                "give the two lists in the same order."
            )


@dataclass(frozen=True, eq=False)
class Segmentation:
    labels: sitk.Image = field(repr=False)
    names: Mapping[int, str]
    doubts: tuple[str, ...]


def segment(
    atlas: Folder, image: ImageSource, *, method: str | None = None, progress: Listener | None = None
) -> Segmentation:
    """Labels a new scan with an atlas.

    Args:
        atlas: The folder that `build_atlas` wrote.
        image: The new scan.
        method: "fusion" or "statistical". By default fusion, if the atlas holds its training scans.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        A label map on the scan's grid, with the labels' names and any doubts.

    Example:
        >>> labels = mrfreg.segment("atlas", "new.nrrd").labels
    """
    stored = read_atlas(Path(atlas))
    labels, doubts = atlases.segment(stored, read_image(image, "new image"), method, Progress(progress))
    warn_of(doubts)
    return Segmentation(itk_objects.of_image(labels), stored.names, doubts)
