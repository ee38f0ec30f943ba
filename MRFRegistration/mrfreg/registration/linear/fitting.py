"""Linear registration of two scans by the CRF over poses, coarse to fine."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mrfreg.config.settings import LinearSettings
from mrfreg.image.intensity import CEILING, RANGE_PERCENTILES
from mrfreg.image.scan import Level, Scan, blur_to_match
from mrfreg.measures import Measure, measure_named
from mrfreg.registration.descent import descend
from mrfreg.registration.linear import motions
from mrfreg.registration.linear.pose_crf import PoseProblem, solve
from mrfreg.registration.linear.samples import Samples, bulk_ratio, read, scatter
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress

_FEWEST_POINTS = 20


def fit_symmetrically(
    fixed: Scan, moving: Scan, start: Array, settings: LinearSettings, progress: Progress,
    steering: Callable[[Array], Array] | None = None,
) -> Array:  # fmt: skip
    """`start` and then the best motion of the settings' model. `steering` adds a cost to each matrix.

    Which scan holds the samples does not depend on their roles, so swapping the scans just inverts the result.
    """
    if not _samples_moving(fixed, moving):
        return fit(fixed, moving, start, settings, progress, steering)
    backwards = replace(progress, as_transform=lambda matrix: progress.as_transform(np.linalg.inv(matrix)))
    inverted = steering and (lambda matrices: steering(np.linalg.inv(matrices)))
    return np.linalg.inv(fit(moving, fixed, np.linalg.inv(start), settings, backwards, inverted))


def _samples_moving(fixed: Scan, moving: Scan) -> bool:
    """The finer scan is sampled and the smoother one interpolated, unless one has far less anatomy than the other."""
    bulk = bulk_ratio(moving, fixed)
    voxel = np.prod(moving.grid.spacing_mm[moving.grid.non_singleton_axes]) / np.prod(
        fixed.grid.spacing_mm[fixed.grid.non_singleton_axes]
    )
    is_finer_first = 0.1 < bulk < 10 and not 0.8 < voxel < 1.25
    return fixed.grid.is_flat == moving.grid.is_flat and bool((voxel if is_finer_first else bulk) < 0.999)


def fit(
    fixed: Scan, moving: Scan, start: Array, settings: LinearSettings, progress: Progress,
    steering: Callable[[Array], Array] | None = None, beyond: float = np.nan,
) -> Array:  # fmt: skip
    """The same, always with the samples in the `fixed` scan. `beyond` stands in for what the moving scan lacks."""
    measure, matrix = measure_named(settings.measure), start
    directions = motions.plane_or_space(fixed.grid if moving.grid.is_flat else moving.grid)
    size_mm = min(fixed.size_mm, moving.size_mm)
    on_fixed, on_moving = blur_to_match(fixed.grid, moving.grid, start)
    for level in range(settings.levels):
        coarseness: int = 2 ** (settings.levels - 1 - level)
        voxel_mm = min(settings.voxel_mm * coarseness, size_mm / 16)
        count = max(settings.samples // coarseness, 1000) // len(measure.stencil)
        fixed_level, moving_level = fixed.level(voxel_mm, on_fixed), moving.level(voxel_mm, on_moving)
        points = scatter(fixed, count)
        if np.isnan(beyond):
            shared = float(np.mean(~np.isnan(read(moving_level, points, matrix))))
            points = scatter(fixed, int(count / max(shared, 0.05)))
            points = points[~np.isnan(read(moving_level, points, matrix))]
        if len(points) < _FEWEST_POINTS:
            break
        if measure.is_binned and (fixed.mask is not None or moving.mask is not None):
            fixed_level, moving_level = (
                _stretched(fixed_level, read(fixed_level, points)),
                _stretched(moving_level, read(moving_level, points, matrix)),
            )
        stencil = voxel_mm * (measure.stencil * fixed.grid.non_singleton_axes) @ fixed.grid.axes.T
        samples = Samples.of(fixed_level, moving_level, points[:, None] + stencil, beyond)
        if len(samples.values) < _FEWEST_POINTS:
            continue
        reach_mm, turn = settings.reach_mm / 2**level, np.radians(settings.reach_degrees) / 2**level
        basis = motions.generators(settings.model, directions, samples.centre, reach_mm, turn)
        problem = PoseProblem(partial(_costs, samples, measure, steering), basis, settings.steps)
        fine_enough = voxel_mm / (40 if coarseness == 1 else 12) * settings.steps / reach_mm
        part = progress.level(level, settings.levels)
        matrix = descend(matrix, problem.step, solve, settings.cycles, settings.refinement, part, fine_enough)
    return matrix


def _costs(samples: Samples, measure: type[Measure], steering: Callable[[Array], Array] | None, poses: Array) -> Array:
    costs = samples.score(poses, measure.pose_costs)
    return costs + steering(poses) if steering else costs


def _stretched(level: Level, samples: Array) -> Level:
    """On the range of the samples. Within a mask that may be a sliver of the scan's own, as soft tissue is on CT."""
    low, high = np.percentile(np.nan_to_num(samples), RANGE_PERCENTILES).tolist()
    return Level(level.grid, np.clip((level.values - low) / max(high - low, 1e-4), 0, CEILING), level.usable)
