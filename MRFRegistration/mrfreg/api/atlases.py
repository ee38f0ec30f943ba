"""Building an atlas, and segmenting with one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import SimpleITK as sitk

from mrfreg import presets
from mrfreg.api.groups import Folder, GroupResult
from mrfreg.applications.groups import atlas as atlases
from mrfreg.applications.groups.members import ordinal
from mrfreg.errors import InputError, warn_of
from mrfreg.io import destination, frames, itk
from mrfreg.io.atlases import check_place, read_atlas, write_atlas
from mrfreg.io.images import ImageSource, read_image
from mrfreg.pool import Pool
from mrfreg.progress import Listener, Progress


def build_atlas(
    images: Sequence[ImageSource], labels: Sequence[ImageSource], output: Folder,
    preset: presets.PresetSource = "group", *, names: Mapping[int, str] | None = None, with_scans: bool = True,
    settings: Mapping[str, object] | None = None, processes: int | None = None, scheduler: str | None = None,
    progress: Listener | None = None,
) -> GroupResult:  # fmt: skip
    """Writes the folder `output`. Unless `with_scans` is False, it holds the training scans, which fusion needs."""
    lists = frames.read_images(images), frames.read_images(labels, "label map")
    resolved = presets.resolve(preset, settings)
    _check_order(images, labels)
    destination.check(Path(output), [], [])
    check_place(Path(output))
    with Pool(processes, scheduler) as pool:
        atlas, group = atlases.build(*lists, names or {}, resolved, pool, Progress(progress))
    with destination.staged(Path(output)) as scratch:
        write_atlas(atlas, scratch, with_scans)
    return GroupResult.of(group.transforms, group.standings, atlas.template.dimension, itk.of_image(group.after))


def _check_order(images: Sequence[ImageSource], labels: Sequence[ImageSource]) -> None:
    own, other = (
        [None if isinstance(one, sitk.Image) else frames.stem(one) for one in part] for part in (images, labels)
    )
    places = {stem: number for number, stem in enumerate(own, 1) if stem}
    for number, (image, label) in enumerate(zip(own, other, strict=False), 1):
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
    """Labels a new scan: by "fusion" if the atlas holds its training scans, and otherwise by "statistical"."""
    stored = read_atlas(Path(atlas))
    labels, doubts = atlases.segment(stored, read_image(image, "new image"), method, Progress(progress))
    warn_of(doubts)
    return Segmentation(itk.of_image(labels), stored.names, doubts)
