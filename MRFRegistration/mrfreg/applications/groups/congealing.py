"""Congealing: the unsupervised joint alignment of a group (Storer, Urschler and Bischof 2010)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from mrfreg.applications import limits
from mrfreg.applications.groups import starts
from mrfreg.applications.groups.loop import Loop, linear_rounds
from mrfreg.applications.groups.mean import Mean, agreement, in_contrast_of
from mrfreg.applications.groups.members import MOST_MEMBERS, Lazy, carried, check_alike, scans_of
from mrfreg.applications.groups.shelf import Shelf
from mrfreg.applications.groups.template import Standing, Template
from mrfreg.arrays import Array
from mrfreg.errors import InputError
from mrfreg.geometry.averages import centred
from mrfreg.geometry.grid import Grid, Image
from mrfreg.geometry.scan import Scan
from mrfreg.geometry.transform import Transform
from mrfreg.pool import Pool
from mrfreg.progress import Progress
from mrfreg.settings import SCHEMES, Settings

MOST_PAIRED = 200
_BENDING_ROUNDS = 3
_TWO_VALUED = 0.45
"""Bright shapes with less grey than this are compared by correlation. Any outline drawn in their mean would tell
mutual information as much as any other, which leaves their sizes open."""
_COVERED = 0.3
"""The template has data where this share of the scans do."""


@dataclass(frozen=True, eq=False)
class Group:
    transforms: Shelf
    """From the group's space to each scan."""
    standings: list[Standing]
    template: Template
    before: Image
    after: Image
    """The means of the scans, each on its unit range."""


def congeal(images: Lazy[Image], settings: Settings, scheme: str, pool: Pool, progress: Progress) -> Group:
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
    reference, poses, doubts = starts.rough_poses(scans, settings, pool, progress.part(0, 0.2, "Finding the starts"))
    counts = np.array([not own for own in doubts])  # a stranger must pull neither the group's pose nor its template
    counts |= 2 * counts.sum() <= len(counts)
    shares = counts / counts.sum()
    transforms = Shelf(centred([Transform(pose) for pose in poses], grids[reference].centre, shares))
    grid = starts.common_grid([(grids[n], transforms[n].matrix) for n in np.flatnonzero(counts).tolist()])

    samples = int(np.clip(2 * np.prod(grid.shape), 1000, settings.linear.samples))
    settings = settings.changed({"linear.samples": samples})
    averager = _Averager(scans, grid, counts, Mean.of(grid, [carried(scans[reference], transforms[reference], grid)]))
    rounds, bends = linear_rounds(settings), settings.model == "bspline"
    if scheme == "pairs":
        rounds = [replace(settings, model=settings.linear_model)] * bool(rounds) + [settings] * bends
    else:
        rounds += [settings] * (_BENDING_ROUNDS * bends)
    loop = Loop(scans, grid, averager.each_other if scheme == "pairs" else averager.the_mean, pool, lambda _: shares)
    transforms = loop.run(transforms, rounds, progress.part(0.2, 0.95))

    progress.part(0.95, 1, "Comparing").report(0)
    mean, found = averager.agreements(transforms)
    template = Template(mean, float(np.median(found)), settings, images[0].dimension)

    def plain_mean(moves: Iterable[Transform]) -> Image:
        return Image(Mean.of(grid, map(carried, scans, moves, [grid] * len(scans))).values, grid, template.dimension)

    standings = list(map(template.standing, found, doubts))
    return Group(transforms, standings, template, plain_mean([Transform()] * len(scans)), plain_mean(transforms))


def _grey_share(scan: Scan) -> float:
    bright = scan.values[scan.values > 0.25]
    return float(np.mean(bright < 0.75))


def join(template: Template, scans: Lazy[Scan], progress: Progress) -> tuple[Shelf, list[Standing]]:
    transforms, standings = Shelf(), []
    for number, scan in enumerate(scans):
        progress.part(0, 1, "Joining the group").report(number / len(scans))
        transform, standing = template.join(scan)
        transforms.append(transform)
        standings.append(standing)
    return transforms, standings


class _Averager:
    """Each mean brings the scans to the contrast of the one before, beginning with that of one scan."""

    def __init__(self, scans: Lazy[Scan], grid: Grid, counts: Array, first: Mean) -> None:
        self._scans, self._grid, self._counts, self._template = scans, grid, counts, first.scan()

    def the_mean(self, transforms: Shelf) -> Callable[[int], list[Scan | None]]:
        self._template = self._mean(transforms).scan(_COVERED * self._counts.sum())
        return lambda number: [self._template]

    def each_other(self, transforms: Shelf) -> Callable[[int], list[Scan | None]]:
        """The scan itself counts too, as standing still: two scans would otherwise change places."""
        grid = self._grid
        others = [
            Mean.of(grid, [carried(*member, grid)]).scan() for member in zip(self._scans, transforms, strict=True)
        ]
        return lambda number: [None if n == number else other for n, other in enumerate(others) if self._counts[n]]

    def agreements(self, transforms: Shelf) -> tuple[Scan, list[float]]:
        """The template, and how well each scan agrees with the mean of the others."""
        mean, found = self._mean(transforms), []
        for scan, transform, counts in zip(self._scans, transforms, self._counts, strict=True):
            values, weight = carried(scan, transform, self._grid)
            others = mean.without(in_contrast_of(self._template, values, weight), weight * counts)
            found.append(agreement(others.scan(_COVERED * (self._counts.sum() - 1)), values, weight))
        return mean.scan(_COVERED * self._counts.sum()), found

    def _mean(self, transforms: Shelf) -> Mean:
        parts = (carried(self._scans[n], transforms[n], self._grid) for n in np.flatnonzero(self._counts).tolist())
        return Mean.of(self._grid, ((in_contrast_of(self._template, *part), part[1]) for part in parts))
