"""The register-to-the-mean loop (Joshi et al. 2004; thesis §4.2.2), which every job on a group shares."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfreg.applications.groups.members import Lazy
from mrfreg.applications.groups.shelf import Shelf
from mrfreg.arrays import Array
from mrfreg.geometry import folding
from mrfreg.geometry.averages import centred, mean_transform
from mrfreg.geometry.grid import Grid
from mrfreg.geometry.scan import Scan
from mrfreg.geometry.spline import Spline, control_grid
from mrfreg.geometry.transform import Transform
from mrfreg.models import ffd, likeness, linear, polish
from mrfreg.models.pair import Pair
from mrfreg.pool import Pool
from mrfreg.progress import Progress
from mrfreg.settings import Settings

_CHUNK_VOXELS = 10_000
_MARGIN = 0.25
"""With no background to compare, a scan could swell until a part of it passed for the whole."""
Targets = Callable[[Shelf], Callable[[int], list[Scan | None]]]
"""From the transforms so far, what each scan is to be registered to. None stands for the scan itself."""


@dataclass(frozen=True, eq=False)
class Loop:
    """A transform takes the group's space, in which `grid` lies, to its scan. `shares` are as for `centred`."""

    scans: Lazy[Scan]
    grid: Grid
    targets: Targets
    pool: Pool
    shares: Callable[[Grid], Array]

    def run(self, transforms: Shelf, rounds: Sequence[Settings], progress: Progress) -> Shelf:
        """In each round the targets stand still, and afterwards whatever the transforms share is taken out."""
        work = np.cumsum([0] + [20 if settings.model == "bspline" else 1 for settings in rounds])
        for number, settings in enumerate(rounds):
            stage = f"Aligning the group, round {number + 1} of {len(rounds)}"
            part, found = progress.part(work[number] / work[-1], work[number + 1] / work[-1], stage), Shelf()
            part.report(0)
            for transform in self._round(transforms, settings):
                found.append(transform)
                part.report(len(found) / len(transforms))
            shares = self.shares(spline.grid if (spline := found[0].spline) else self.grid)
            transforms = Shelf(centred(found, self.grid.centre, shares))
        return Shelf(finished(transform, self.grid) for transform in transforms)

    def _round(self, transforms: Shelf, settings: Settings) -> Iterator[Transform]:
        targets_of = self.targets(transforms)
        tasks = ((targets_of(n), self.scans[n], start, settings) for n, start in enumerate(transforms))
        return self.pool.map(_to_targets, tasks, 1 + _CHUNK_VOXELS // int(np.prod(self.grid.shape)))


def _to_targets(targets: list[Scan | None], scan: Scan, start: Transform, settings: Settings) -> Transform:
    found = [start if target is None else refined(target, scan, start, settings) for target in targets]
    return found[0] if len(found) == 1 else mean_transform(found, next(filter(None, targets)).grid.centre)


def refined(target: Scan, scan: Scan, start: Transform, settings: Settings) -> Transform:
    """A better matrix, or for the model `bspline` the same matrix with a new spline that spans the target's grid."""
    if settings.model != "bspline":
        own = replace(settings.linear, model=settings.model)
        return Transform(
            linear.fit(replace(target, margin=_MARGIN), scan, start.matrix, own, Progress(), None, scan.surroundings)
        )
    pair, nodes = Pair(target, scan, start.matrix), control_grid(target.grid, settings.grid_spacing_mm)
    if settings.caution:
        settings = likeness.cautious(settings, likeness.likeness(pair, settings.deformable.first_grid_mm))
    spline = polish.polish(pair, ffd.label(pair, settings, Progress()), settings, Progress())
    return Transform(start.matrix, spline.refitted(nodes) if spline else Spline.zero(nodes))


def finished(transform: Transform, grid: Grid) -> Transform:
    return replace(transform, spline=transform.spline and folding.unfolded(transform.spline.faded(), grid))


def linear_rounds(settings: Settings) -> list[Settings]:
    """Coarse to fine, a few cycles each: the mean sharpens from round to round, and need not be outrun."""
    own, model, rounds = settings.linear, settings.linear_model, []
    for coarseness, kind in zip(
        (4, 2, 2, 1, 1, 1), itertools.chain(["similarity"], itertools.repeat(model)), strict=False
    ):
        linear_settings = replace(
            own, levels=1, cycles=min(own.cycles, 4), voxel_mm=own.voxel_mm * coarseness,
            reach_mm=own.reach_mm * coarseness / 4, reach_degrees=own.reach_degrees * coarseness / 2,
        )  # fmt: skip
        rounds.append(replace(settings, model=kind if model == "affine" else model, linear=linear_settings))
    return rounds if model != "none" else []
