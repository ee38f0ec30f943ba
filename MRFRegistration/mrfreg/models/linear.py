"""Linear registration by a fully connected pairwise CRF, one node for each parameter (thesis §3.5)."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.scan import Level, Scan, blur_to_match
from mrfreg.measures import Measure, measure_named
from mrfreg.models import motions
from mrfreg.models.driver import Step, descend
from mrfreg.models.samples import Samples, bulk_ratio, read, scatter
from mrfreg.mrf.energy import TableEnergy
from mrfreg.mrf.solvers import expansion
from mrfreg.progress import Progress
from mrfreg.settings import LinearSettings

_FEWEST_POINTS = 20


def register_linear(
    fixed: Scan, moving: Scan, start: Array, settings: LinearSettings, progress: Progress,
    steering: Callable[[Array], Array] | None = None,
) -> Array:  # fmt: skip
    """`start` and then the best motion of the settings' model. `steering` adds a cost to each matrix.

    Which scan holds the samples does not depend on their roles, so swapping the scans just inverts the result.
    """
    if not _samples_moving(fixed, moving):
        return _fit(fixed, moving, start, settings, progress, steering)
    backwards = replace(progress, as_transform=lambda matrix: progress.as_transform(np.linalg.inv(matrix)))
    inverted = steering and (lambda matrices: steering(np.linalg.inv(matrices)))
    return np.linalg.inv(_fit(moving, fixed, np.linalg.inv(start), settings, backwards, inverted))


def _samples_moving(fixed: Scan, moving: Scan) -> bool:
    """The finer scan is sampled and the smoother one interpolated, unless one has far less anatomy than the other."""
    bulk = bulk_ratio(moving, fixed)
    voxel = np.prod(moving.grid.spacing_mm[moving.grid.wide]) / np.prod(fixed.grid.spacing_mm[fixed.grid.wide])
    is_finer_first = 0.1 < bulk < 10 and not 0.8 < voxel < 1.25
    return fixed.grid.is_flat == moving.grid.is_flat and bool((voxel if is_finer_first else bulk) < 0.999)


def _fit(
    fixed: Scan, moving: Scan, start: Array, settings: LinearSettings, progress: Progress,
    steering: Callable[[Array], Array] | None,
) -> Array:  # fmt: skip
    measure, matrix = measure_named(settings.measure), start
    directions = motions.plane_or_space(fixed.grid if moving.grid.is_flat else moving.grid)
    size_mm = min(fixed.size_mm, moving.size_mm)
    on_fixed, on_moving = blur_to_match(fixed.grid, moving.grid, start)
    for level in range(settings.levels):
        coarseness: int = 2 ** (settings.levels - 1 - level)
        voxel_mm = min(settings.voxel_mm * coarseness, size_mm / 16)
        count = max(settings.samples // coarseness, 1000) // len(measure.stencil)
        own, other = fixed.level(voxel_mm, on_fixed), moving.level(voxel_mm, on_moving)
        points = scatter(fixed, count)
        shared = float(np.mean(~np.isnan(read(other, points, matrix))))
        points = scatter(fixed, int(count / max(shared, 0.05)))
        points = points[~np.isnan(read(other, points, matrix))]
        if len(points) < _FEWEST_POINTS:
            break
        if measure.is_binned and (fixed.mask is not None or moving.mask is not None):
            own, other = _stretched(own, read(own, points)), _stretched(other, read(other, points, matrix))
        stencil = voxel_mm * (measure.stencil * fixed.grid.wide) @ fixed.grid.axes.T
        samples = Samples.of(own, other, points[:, None] + stencil)
        if len(samples.values) < _FEWEST_POINTS:
            continue
        reach_mm, turn = settings.reach_mm / 2**level, np.radians(settings.reach_degrees) / 2**level
        basis = motions.generators(settings.model, directions, samples.centre, reach_mm, turn)
        problem = _Problem(samples, measure, basis, np.linspace(-1, 1, 2 * settings.steps + 1), steering)
        fine_enough = voxel_mm / (40 if coarseness == 1 else 12) * settings.steps / reach_mm
        part = progress.level(level, settings.levels)
        matrix = descend(matrix, problem.step, expansion.solve, settings.cycles, settings.refinement, part, fine_enough)
    return matrix


def _stretched(level: Level, samples: Array) -> Level:
    """On the range of the samples. Within a mask that may be a sliver of the scan's own, as soft tissue is on CT."""
    low, high = np.percentile(np.nan_to_num(samples), [0.5, 99.5]).tolist()
    return Level(level.grid, np.clip((level.values - low) / max(high - low, 1e-4), 0, 1.2), level.usable)


@dataclass(frozen=True, eq=False)
class _Problem:
    """Label l of parameter k changes the matrix by `ticks[l]` times the generator `basis[k]`."""

    samples: Samples
    measure: type[Measure]
    basis: Array
    ticks: Array
    steering: Callable[[Array], Array] | None

    def step(self, matrix: Array, scale: float) -> Step[Array]:
        """Eq. 3.30 with each parameter's own effect counted once, in a unary term, and not once for every partner.

        That makes the energy exact for a quadratic objective.
        """
        count, labels = len(self.basis), len(self.ticks)
        edges, stay = np.array(list(itertools.combinations(range(count), 2))), np.full(count, labels // 2)
        trials = np.tile(stay, (len(edges), labels, labels, 1))
        for trial, (first, second) in zip(trials, edges, strict=True):
            trial[..., first], trial[..., second] = np.indices((labels, labels))
        distinct, which = np.unique(trials.reshape(-1, count), axis=0, return_inverse=True)

        def moved(parameters: Array) -> Array:
            return np.asarray(matrix @ motions.motions(scale * parameters, self.basis))

        costs = self._costs(moved(self.ticks[distinct]))
        now = costs[(distinct == stay).all(1)][0]
        pairs = np.minimum(costs - now, 1e3)[which].reshape(trials.shape[:3])
        unary = np.empty((count, labels))
        unary[edges[:, 0]], unary[edges[:, 1]] = pairs[:, :, labels // 2], pairs[:, labels // 2]
        tables = pairs - unary[edges[:, 0], :, None] - unary[edges[:, 1], None]

        def outcomes(labelling: Array) -> Iterator[Array]:
            proposals = [
                self.ticks[labelling],
                self.ticks[distinct[costs.argmin()]],
                *_newton_steps(unary, edges, tables),
            ]
            found = moved(np.array(proposals))
            yield found[self._costs(found).argmin()]

        return Step(
            TableEnergy(unary, edges, tables), stay, outcomes, lambda found: float(self._costs(found) - now), now
        )

    def _costs(self, matrices: Array) -> Array:
        costs = self.samples.score(matrices, self.measure.pose_costs)
        return costs + self.steering(matrices) if self.steering else costs


def _newton_steps(unary: Array, edges: Array, tables: Array) -> list[Array]:
    """Steps between the labels, from the quadratic through the outermost ones. They follow narrow valleys."""
    slope, bend = (unary[:, -1] - unary[:, 0]) / 2, np.diag(unary[:, -1] + unary[:, 0])
    bend[*edges.T] = bend[*edges.T[::-1]] = (
        tables[:, 0, 0] + tables[:, -1, -1] - tables[:, 0, -1] - tables[:, -1, 0]
    ) / 4
    curvatures, axes = np.linalg.eigh(bend)
    steps = []
    for radius in (0.5, 1.5, 4.0):
        damping = np.linalg.norm(slope) / radius + 1e-12
        steps += [-axes @ (slope @ axes / np.maximum(curvatures, damping))]
    return steps
