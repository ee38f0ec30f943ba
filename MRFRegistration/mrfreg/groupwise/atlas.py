"""A statistical atlas (thesis §4.2.2): building one, and segmenting a new scan with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mrfreg.config.settings import ATLAS_METHODS, Settings
from mrfreg.errors import InputError
from mrfreg.groupwise import congealing, label_fusion
from mrfreg.groupwise.loop import finished, refined
from mrfreg.groupwise.mean import Mean, standardised
from mrfreg.groupwise.members import LazyList, ordinal, resample_scan, scans_of
from mrfreg.groupwise.template import Template
from mrfreg.image.box_filter import box_mean
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.intensity import CEILING
from mrfreg.image.scan import Scan
from mrfreg.image.segmentation import MOST_SEGMENTS
from mrfreg.registration.preparation import prepare
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.resample import labels_at, resample_labels, values_at
from mrfreg.transforms.transform import Transform

_LEAST_CORRELATION, _USUAL_OVERLAP = 0.3, 0.75


@dataclass(frozen=True, eq=False)
class Example:
    """A training scan on its unit range, its labels, and the transform to it from the atlas."""

    image: Image
    labels: Image
    transform: Transform


@dataclass(frozen=True, eq=False)
class Atlas:
    """The template's scan is the mean. A label's probability lies on just the part of that grid where it occurs."""

    template: Template
    variance: Image
    names: Mapping[int, str]
    probabilities: LazyList[Image]
    """In the order of `names`."""
    examples: LazyList[Example]


def build(
    images: LazyList[Image], labels: LazyList[Image], names: Mapping[int, str], settings: Settings, pool: Pool,
    progress: Progress,
) -> tuple[Atlas, congealing.Group]:  # fmt: skip
    if len(images) != len(labels):
        raise InputError(f"There are {len(images)} images but {len(labels)} label maps: they must pair up.")
    scans, grids = scans_of(images), [image.grid for image in images]
    values = sorted({value for n in range(len(images)) for value in _label_values(labels[n], grids, n)})
    if len(values) > MOST_SEGMENTS:
        raise InputError(f"The label maps hold more than {MOST_SEGMENTS} different labels.")
    group = congealing.congeal(images, settings, "mean", pool, progress)
    transforms, model = group.transforms, group.template.scan
    dimension = group.template.dimension
    grid, present = model.grid, np.ones(model.grid.shape, bool) if model.present is None else model.present
    parts = (resample_scan(*member, grid) for member in zip(scans, transforms, strict=True))
    mean = Mean.of(
        grid, ((standardised(member, model.values, present & (there > 0)), there) for member, there in parts)
    )
    maps = [resample_labels(_compact(labels[n]), transforms[n], grid).values for n in range(len(images))]

    def probability(number: int) -> Image:
        share = np.minimum(sum(member == values[number] for member in maps) / np.maximum(mean.weight, 1), 1)
        used = np.argwhere(share) if share.any() else np.zeros((1, 3), int)
        first, last = np.maximum(used.min(0) - 1, 0), np.minimum(used.max(0) + 2, grid.shape)
        return Image(share[*map(slice, first, last)].astype(np.float32), grid.window(first, last - first), dimension)

    def example(number: int) -> Example:
        scan = scans[number]
        return Example(Image(scan.values, scan.grid, dimension), _compact(labels[number]), transforms[number])

    template = replace(group.template, scan=Scan(grid, np.clip(mean.values, 0, CEILING) * present, model.present))
    named = {value: names.get(value, f"Label {value}") for value in values}
    lists = LazyList(len(values), probability), LazyList(len(images), example)
    return Atlas(template, Image(mean.variance, grid, dimension), named, *lists), _with_label_doubts(group, maps)


def _with_label_doubts(group: congealing.Group, maps: list[Array]) -> congealing.Group:
    """Once the scans are aligned, labels that belong to another scan stand out from the rest."""
    share = np.asarray(sum(label_map > 0 for label_map in maps) / len(maps))
    overlaps = [2 * share[label_map > 0].sum() / (np.count_nonzero(label_map) + share.sum()) for label_map in maps]
    doubt = "Its labels lie unlike the others': check that they belong to it."
    scores = [
        replace(one, doubts=(*one.doubts, doubt)) if overlap < _USUAL_OVERLAP * np.median(overlaps) else one
        for one, overlap in zip(group.scores, overlaps, strict=True)
    ]
    return replace(group, scores=scores)


def _label_values(labels: Image, grids: list[Grid], number: int) -> list[int]:
    values, grid, name = np.unique(labels.values), grids[number], f"The {ordinal(number + 1)} label map"
    if not labels.grid.matches(grid) and any(map(labels.grid.matches, grids)):
        raise InputError(f"{name} has the grid of another image than its own: check the order of the two lists.")
    if len(values) > MOST_SEGMENTS or not ((values == np.rint(values)) & (values >= 0) & (values < 2**16)).all():
        raise InputError(f"{name} must hold whole numbers from 0 to 65,535, at most {MOST_SEGMENTS} different ones.")
    voxels = np.argwhere(labels.values)
    if (
        not len(voxels)
        or grid.contains(map_points(labels.grid.matrix, voxels[:: 1 + len(voxels) // 5000])).mean() < 0.9
    ):
        raise InputError(f"{name} is empty, or lies outside its image: check the order of the two lists.")
    return [int(value) for value in values if value]


def _compact(labels: Image) -> Image:
    return replace(labels, values=labels.values.astype(np.uint8 if labels.values.max() < 256 else np.uint16))


def segment(atlas: Atlas, image: Image, method: str | None, progress: Progress) -> tuple[Image, tuple[str, ...]]:
    """A label map on the image's grid, and any doubts."""
    method = method or ("fusion" if len(atlas.examples) else "statistical")
    if method == "fusion" and not len(atlas.examples):
        raise InputError("This atlas was saved without its training scans, which fusion needs.")
    if method not in ATLAS_METHODS:
        raise InputError(f"There is no method {method!r}; choose from {', '.join(ATLAS_METHODS)}.")
    scan, template, fuses = prepare(image, "new"), atlas.template, method == "fusion"
    progress.part(0, 0.4, "Matching the atlas").report(0)
    bends = template.settings.model == "bspline"
    linear = replace(template.settings, model=template.settings.linear_model) if bends else template.settings
    transform, score = (template if fuses else replace(template, settings=linear)).join(scan)
    values, there = resample_scan(scan, transform, template.scan.grid)
    used = there > 0 if template.scan.present is None else (there > 0) & template.scan.present
    doubts, radii = score.doubts, 4 * template.scan.grid.non_singleton_axes
    details = [one - box_mean(one, radii) for one in (values, template.scan.values)]
    if not (used.sum() > 1 and np.corrcoef([one[used] for one in details])[0, 1] > _LEAST_CORRELATION):
        doubts += ("Its intensities do not follow the atlas's: check that the contrast and the anatomy are the same.",)
    elif bends and not fuses:
        gain = template.scan.values[used].std() / values[used].std()
        matched = np.clip((scan.values - values[used].mean()) * gain + template.scan.values[used].mean(), 0, CEILING)
        transform = _by_atlas_measure(atlas, Scan(scan.grid, matched, scan.present), transform)
    part = progress.part(0.4, 1, "Labelling")
    label_map = _fused(atlas, scan, transform, part) if fuses else _likeliest(atlas, scan.grid, transform, part)
    return _compact(resample_labels(Image(label_map, scan.grid, image.dimension), Transform(), image.grid)), doubts


def _by_atlas_measure(atlas: Atlas, scan: Scan, start: Transform) -> Transform:
    """Eq. 4.8: squared differences from the mean, each divided by the atlas's spread there."""
    mean, variance = (
        atlas.template.scan,
        box_mean(atlas.variance.values, atlas.variance.grid.non_singleton_axes.tolist()),
    )
    trust = (variance + np.float32(np.median(variance[variance > 0]) if variance.any() else 1)) ** -0.5
    settings = atlas.template.settings.changed(
        {"deformable.measure": "ssd", "polish.measure": "ssd", "polish.second_measure": "none"}
    )
    target = Scan(mean.grid, mean.values, mean.present, trust=trust / np.median(trust))
    return finished(refined(target, scan, start, settings), mean.grid)


def _in_atlas(transform: Transform, grid: Grid) -> Image:
    """Where each voxel of the new scan lies in the atlas."""
    return Image((grid.points() + transform.displacement(grid, inverse=True)).astype(np.float32), grid)


def _likeliest(atlas: Atlas, grid: Grid, transform: Transform, progress: Progress) -> Array:
    points, label_map = _in_atlas(transform, grid).values, np.zeros(grid.shape, np.uint16)
    highest, background = np.zeros(grid.shape, np.float32), np.ones(grid.shape, np.float32)
    for number, (value, probability) in enumerate(zip(atlas.names, atlas.probabilities, strict=True)):
        progress.report(number / len(atlas.names))
        share = np.nan_to_num(values_at(probability, points))
        label_map[share > highest], highest, background = value, np.maximum(share, highest), background - share
    return np.asarray(label_map * (highest > background))


def _fused(atlas: Atlas, scan: Scan, transform: Transform, progress: Progress) -> Array:
    """Each example reaches the new scan through the atlas, so one registration serves them all."""
    points, votes = _in_atlas(transform, scan.grid).values.reshape(-1, 3), label_fusion.Votes(scan)
    for number, example in enumerate(atlas.examples):
        progress.report(number / len(atlas.examples))
        there = example.transform.to_moving(points).reshape(*scan.grid.shape, 3)
        votes.add(values_at(example.image, there), labels_at(example.labels, there))
    return votes.winners()
