"""Congealing: the unsupervised joint alignment of a group (Storer, Urschler and Bischof 2010)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from mrfreg.config.settings import SCHEMES, Settings
from mrfreg.errors import InputError
from mrfreg.groupwise import starts
from mrfreg.groupwise.loop import Loop, linear_rounds
from mrfreg.groupwise.mean import Mean, agreement, in_contrast_of
from mrfreg.groupwise.mean_transforms import centred
from mrfreg.groupwise.members import MOST_MEMBERS, LazyList, check_alike, resample_scan, scans_of
from mrfreg.groupwise.template import OutlierScore, Template
from mrfreg.groupwise.transform_store import TransformStore
from mrfreg.image.grid import Grid, Image
from mrfreg.image.scan import Scan
from mrfreg.registration import limits
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.transform import Transform

MOST_PAIRED = 200
_BENDING_ROUNDS = 3
_TWO_VALUED = 0.45
"""Bright shapes with less grey than this are compared by correlation. Any outline drawn in their mean would tell
mutual information as much as any other, which leaves their sizes open."""
_COVERED = 0.3
"""The template has data where this share of the scans do."""


@dataclass(frozen=True, eq=False)
class Group:
    transforms: TransformStore
    """From the group's space to each scan."""
    scores: list[OutlierScore]
    template: Template
    before: Image
    after: Image
    """The means of the scans, each on its unit range."""


def congeal(images: LazyList[Image], settings: Settings, scheme: str, pool: Pool, progress: Progress) -> Group:
    if scheme not in SCHEMES:
        raise InputError(f"There is no scheme {scheme!r}; choose from {', '.join(SCHEMES)}.")
    if settings.model == "mesh":
        raise InputError("Meshes cannot be averaged: for a group, choose the model bspline.")
    most, scans = MOST_PAIRED if scheme == "pairs" else MOST_MEMBERS, scans_of(images)
    if not 2 <= len(scans) <= most:
        raise InputError(f"This takes from 2 to {most:,} images, not {len(scans):,}.")
    grids, greys, surroundings = map(list, zip(*((s.grid, _grey_share(s), s.surroundings) for s in scans), strict=True))
    check_alike(grids)
    usual = "cc" if np.median(greys) < _TWO_VALUED and np.max(surroundings) < 0.1 else "mi"
    settings = settings.changed({"linear.measure": settings.linear.measure.replace("auto", usual)})
    settings = limits.fitted(settings, scans[0], scans[1])
    reference, poses, doubts = starts.rough_poses(scans, settings, pool, progress.part(0, 0.2, "ReportRow the starts"))
    counts = np.array(
        [not reasons for reasons in doubts]
    )  # a stranger must pull neither the group's pose nor its template
    counts |= 2 * counts.sum() <= len(counts)
    shares = counts / counts.sum()
    transforms = TransformStore(centred([Transform(pose) for pose in poses], grids[reference].centre, shares))
    grid = starts.common_grid([(grids[n], transforms[n].matrix) for n in np.flatnonzero(counts).tolist()])

    samples = int(np.clip(2 * np.prod(grid.shape), 1000, settings.linear.samples))
    settings = settings.changed({"linear.samples": samples})
    averager = _Averager(
        scans, grid, counts, Mean.of(grid, [resample_scan(scans[reference], transforms[reference], grid)])
    )
    rounds = linear_rounds(settings)
    if scheme == "pairs" and rounds:
        rounds = [replace(settings, model=settings.linear_model)]
    if settings.model == "bspline":
        rounds += [settings] if scheme == "pairs" else [settings] * _BENDING_ROUNDS
    loop = Loop(scans, grid, averager.each_other if scheme == "pairs" else averager.the_mean, pool, lambda _: shares)
    transforms = loop.run(transforms, rounds, progress.part(0.2, 0.95))

    progress.part(0.95, 1, "Comparing").report(0)
    mean, agreements = averager.agreements(transforms)
    template = Template(mean, float(np.median(agreements)), settings, images[0].dimension)

    def plain_mean(moves: Iterable[Transform]) -> Image:
        return Image(
            Mean.of(grid, map(resample_scan, scans, moves, [grid] * len(scans))).values, grid, template.dimension
        )

    scores = list(map(template.outlier_score, agreements, doubts))
    return Group(transforms, scores, template, plain_mean([Transform()] * len(scans)), plain_mean(transforms))


def _grey_share(scan: Scan) -> float:
    bright = scan.values[scan.values > 0.25]
    return float(np.mean(bright < 0.75))


def join(template: Template, scans: LazyList[Scan], progress: Progress) -> tuple[TransformStore, list[OutlierScore]]:
    transforms, scores = TransformStore(), []
    for number, scan in enumerate(scans):
        progress.part(0, 1, "Joining the group").report(number / len(scans))
        transform, score = template.join(scan)
        transforms.append(transform)
        scores.append(score)
    return transforms, scores


class _Averager:
    """Each mean brings the scans to the contrast of the one before, beginning with that of one scan."""

    def __init__(self, scans: LazyList[Scan], grid: Grid, counts: Array, first: Mean) -> None:
        self._scans, self._grid, self._counts, self._template = scans, grid, counts, first.scan()

    def the_mean(self, transforms: TransformStore) -> Callable[[int], list[Scan | None]]:
        self._template = self._mean(transforms).scan(_COVERED * self._counts.sum())
        return lambda number: [self._template]

    def each_other(self, transforms: TransformStore) -> Callable[[int], list[Scan | None]]:
        """The scan itself counts too, as standing still: two scans would otherwise change places."""
        grid = self._grid
        others = [
            Mean.of(grid, [resample_scan(*member, grid)]).scan() for member in zip(self._scans, transforms, strict=True)
        ]
        return lambda number: [None if n == number else other for n, other in enumerate(others) if self._counts[n]]

    def agreements(self, transforms: TransformStore) -> tuple[Scan, list[float]]:
        """The template, and how well each scan agrees with the mean of the others."""
        mean, agreements = self._mean(transforms), []
        for scan, transform, counts in zip(self._scans, transforms, self._counts, strict=True):
            values, weight = resample_scan(scan, transform, self._grid)
            others = mean.without(in_contrast_of(self._template, values, weight), weight * counts)
            agreements.append(agreement(others.scan(_COVERED * (self._counts.sum() - 1)), values, weight))
        return mean.scan(_COVERED * self._counts.sum()), agreements

    def _mean(self, transforms: TransformStore) -> Mean:
        parts = (
            resample_scan(self._scans[n], transforms[n], self._grid) for n in np.flatnonzero(self._counts).tolist()
        )
        return Mean.of(self._grid, ((in_contrast_of(self._template, *part), part[1]) for part in parts))
