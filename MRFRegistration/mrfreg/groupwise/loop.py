"""The register-to-the-mean loop (Joshi et al. 2004; thesis §4.2.2), which every job on a group shares."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.groupwise.mean_transforms import centred, mean_transform
from mrfreg.groupwise.members import LazyList
from mrfreg.groupwise.transform_store import TransformStore
from mrfreg.image.grid import Grid
from mrfreg.image.scan import Scan
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.deformable.stage import fit_bspline, plan_for
from mrfreg.registration.linear import fitting
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Progress
from mrfreg.transforms import folding
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.transform import Transform

_CHUNK_VOXELS = 10_000
_MARGIN = 0.25
"""With no background to compare, a scan could swell until a part of it passed for the whole."""
Targets = Callable[[TransformStore], Callable[[int], list[Scan | None]]]
"""From the transforms so far, what each scan is to be registered to. None stands for the scan itself."""


@dataclass(frozen=True, eq=False)
class Loop:
    """A transform takes the group's space, in which `grid` lies, to its scan. `shares` are as for `centred`."""

    scans: LazyList[Scan]
    grid: Grid
    targets: Targets
    pool: Pool
    shares: Callable[[Grid], Array]

    def run(self, transforms: TransformStore, rounds: Sequence[Settings], progress: Progress) -> TransformStore:
        """In each round the targets stand still, and afterwards whatever the transforms share is taken out."""
        work = np.cumsum([0] + [20 if settings.model == "bspline" else 1 for settings in rounds])
        for number, settings in enumerate(rounds):
            stage = f"Aligning the group, round {number + 1} of {len(rounds)}"
            part, refitted = (
                progress.part(work[number] / work[-1], work[number + 1] / work[-1], stage),
                TransformStore(),
            )
            part.report(0)
            for transform in self._round(transforms, settings):
                refitted.append(transform)
                part.report(len(refitted) / len(transforms))
            shares = self.shares(spline.grid if (spline := refitted[0].deformation) else self.grid)
            transforms = TransformStore(centred(refitted, self.grid.centre, shares))
        return TransformStore(finished(transform, self.grid) for transform in transforms)

    def _round(self, transforms: TransformStore, settings: Settings) -> Iterator[Transform]:
        targets_of = self.targets(transforms)
        tasks = ((targets_of(n), self.scans[n], start, settings) for n, start in enumerate(transforms))
        return self.pool.map(_to_targets, tasks, 1 + _CHUNK_VOXELS // int(np.prod(self.grid.shape)))


def _to_targets(targets: list[Scan | None], scan: Scan, start: Transform, settings: Settings) -> Transform:
    transforms = [start if target is None else refined(target, scan, start, settings) for target in targets]
    return (
        transforms[0] if len(transforms) == 1 else mean_transform(transforms, next(filter(None, targets)).grid.centre)
    )


def refined(target: Scan, scan: Scan, start: Transform, settings: Settings) -> Transform:
    """A better matrix, or for the model `bspline` the same matrix with a new spline that spans the target's grid."""
    if settings.model != "bspline":
        linear = replace(settings.linear, model=settings.model)
        return Transform(
            fitting.fit(
                replace(target, margin=_MARGIN), scan, start.matrix, linear, Progress(), None, scan.surroundings
            )
        )
    pair, nodes = Pair(target, scan, start.matrix), control_grid(target.grid, settings.grid_spacing_mm)
    spline = fit_bspline(plan_for(pair, settings, StageCache()), Progress(), StageCache())
    return Transform(start.matrix, spline.refitted(nodes) if spline else BSpline.zero(nodes))


def finished(transform: Transform, grid: Grid) -> Transform:
    if isinstance(transform.deformation, BSpline):
        return Transform(transform.matrix, folding.finished(transform.deformation, grid))
    return transform


def linear_rounds(settings: Settings) -> list[Settings]:
    """Coarse to fine. Each round has only a few cycles, since a close fit to a mean that is still blurred is wasted."""
    linear, model, rounds = settings.linear, settings.linear_model, []
    for coarseness, kind in zip(
        (4, 2, 2, 1, 1, 1), itertools.chain(["similarity"], itertools.repeat(model)), strict=False
    ):
        linear_settings = replace(
            linear, levels=1, cycles=min(linear.cycles, 4), voxel_mm=linear.voxel_mm * coarseness,
            reach_mm=linear.reach_mm * coarseness / 4, reach_degrees=linear.reach_degrees * coarseness / 2,
        )  # fmt: skip
        rounds.append(replace(settings, model=kind if model == "affine" else model, linear=linear_settings))
    return rounds if model != "none" else []
