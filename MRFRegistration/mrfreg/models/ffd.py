"""The free-form deformation as a first-order MRF (thesis §3.4.3), coarse to fine."""

from collections.abc import Iterator

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.spline import Spline, control_grid
from mrfreg.measures import PRODUCT, Cells, measure_named
from mrfreg.models.driver import Step, descend
from mrfreg.models.labels import LabelLevel, label_levels, pattern
from mrfreg.models.pair import Pair
from mrfreg.mrf.energy import grid_edges
from mrfreg.mrf.quadratic import QuadraticEnergy
from mrfreg.mrf.solvers import solver_named
from mrfreg.progress import Progress
from mrfreg.settings import Settings

_ANCHOR = 3
"""A shift costs as much as a ramp that reaches it over a third of the scan.

Smoothness alone would leave a common shift free to overrule the linear stage, which had better evidence for it.
"""


_RIGID = 5
"""Labels cannot turn a body, so the labelling only stiffens it; it is made exactly rigid afterwards."""


def label(pair: Pair, settings: Settings, progress: Progress) -> Spline | None:
    own, spline = settings.deformable, None
    solver = own.solver if own.solver != "auto" else "trws" if own.pattern == "dense" else "expansion"
    for number, level in enumerate(label_levels(settings)):
        nodes = control_grid(pair.region, level.grid_mm)
        spline = spline.refitted(nodes) if spline else Spline.zero(nodes)
        problem = LevelProblem(pair, spline, level, settings)
        part = progress.level(number, own.levels)
        spline = descend(spline, problem.step, solver_named(solver), own.cycles, own.refinement, part)
        if problem.bodies and number == own.levels - 1 and not settings.polish.levels:
            problem.bodies.straighten(spline)
    return spline


class LevelProblem:
    """The labelling problems on one control grid. The voxels that count stay the same throughout the level."""

    def __init__(self, pair: Pair, spline: Spline, level: LabelLevel, settings: Settings) -> None:
        nodes, wide = spline.grid, pair.region.wide
        self._pair, self._level = pair, level
        self._cell = np.where(wide, level.cell_voxels, 1)
        shape = np.maximum(np.array(nodes.shape) - 1, 1) * self._cell
        self._grid = nodes.window(0.5 * wide / self._cell, shape, 1 / self._cell)
        fixed, self._moving = pair.levels(self._grid, level.voxel_mm)
        self._measure = measure_named(settings.deformable.measure)(fixed, pair.overlap(fixed, self._moving, spline))
        self._pattern = pattern(settings.deformable.pattern, level.steps, wide)
        self._edges, _ = grid_edges(nodes.shape)
        weight = settings.stiffness * settings.deformable.smoothness / level.grid_mm**2
        self._inertia = (weight * level.grid_mm**2 + 1e-3) * (
            _ANCHOR / min(pair.fixed.size_mm, pair.moving.size_mm)
        ) ** 2
        self._springs = pair.springs(nodes, settings.point_weight, settings.stiffness * settings.deformable.smoothness)
        self._weights = np.full(len(self._edges), weight)
        if (local := pair.tissue.stiffness_at(nodes)) is not None:
            self._weights *= np.sqrt(local.reshape(-1)[self._edges].prod(1))
        self.bodies = pair.tissue.bodies(nodes, pair.matrix)
        if self.bodies:
            self._weights[self.bodies.is_rigid.reshape(-1)[self._edges].all(1)] *= _RIGID

    def step(self, spline: Spline, scale: float) -> Step[Spline]:
        vectors = self._pattern * (scale * self._level.step_mm)
        self._measure.adapt(self._pair.pull(self._moving, self._grid, spline.on(self._grid)))
        stay = np.full(np.prod(spline.grid.shape), np.abs(self._pattern).sum(1).argmin())
        energy = self._energy(spline, vectors, stay[0])
        energy.unary += (self._inertia * (vectors**2).sum(1)).astype(np.float32)

        def outcomes(labels: Array) -> Iterator[Spline]:
            update = vectors[labels].T.reshape(spline.coefficients.shape).astype(np.float32)
            for share in (1.0, 0.5):
                yield Spline(spline.grid, spline.coefficients + share * update)

        return Step(
            energy, stay, outcomes, lambda found: self._energy(found, np.zeros((1, 3)))(0 * stay), per=len(stay)
        )

    def _energy(self, spline: Spline, vectors: Array, still: int | None = None) -> QuadraticEnergy:
        current = spline.coefficients.reshape(3, -1).T
        offsets = current[self._edges[:, 0]] - current[self._edges[:, 1]]
        unary = self.unary(spline, vectors)
        if still is not None:
            self._discount_missing(unary, spline, vectors, still)
        if self._springs:
            self._springs.add_costs(spline, vectors, unary)
        return QuadraticEnergy(unary, self._edges, vectors, offsets, self._weights)

    def _discount_missing(self, unary: Array, spline: Spline, vectors: Array, still: int) -> None:
        """A label's gain or loss counts only as far as the moving scan has data there.

        Beyond that data the image is a smear of its border, which can match anything better than real anatomy does.
        """
        shifts = np.rint(vectors / self._level.voxel_mm).astype(np.int64)
        cells = Cells(self._cell, shifts, np.abs(shifts).max(0))
        covered = self._pair.covered(self._moving, self._grid.padded(cells.margin), spline).astype(np.float32)
        weight = self._measure.weight
        share = cells.means(weight, covered, weight, PRODUCT).reshape(unary.shape)
        share /= np.maximum(share[:, still, None], 1e-6)
        now = unary[:, still, None].copy()
        unary -= now
        unary *= np.where(unary < 0, np.clip(2 * share - 1, 0, 1), 1)
        unary += now

    def unary(self, spline: Spline, vectors: Array) -> Array:
        """Labels that differ by whole voxels share one warp of the moving scan."""
        voxels = np.round(vectors / self._level.voxel_mm, 6)
        shifts = np.floor(voxels + 0.5).astype(np.int64)
        fractions, group = np.unique(np.round(voxels - shifts, 5) + 0.0, axis=0, return_inverse=True)
        margin = np.abs(shifts).max(0)
        grid = self._grid.padded(margin)
        displacement = spline.on(grid)
        parts = []
        for number, fraction in enumerate(fractions):
            padded = self._pair.pull(self._moving, grid.window(fraction, grid.shape), displacement)
            costs = self._measure.node_costs(padded, Cells(self._cell, shifts[group.ravel() == number], margin))
            parts.append(costs.reshape(-1, costs.shape[-1]))
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts, 1)[:, np.argsort(np.argsort(group.ravel(), kind="stable"))]
