"""The higher-order CRF on a mesh (thesis §3.4.4): each simplex is a clique, and its likelihood is exact."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.field import Field, borders
from mrfreg.geometry.grid import Grid, Image
from mrfreg.geometry.mesh import Mesh
from mrfreg.geometry.resample import labels_on
from mrfreg.measures import Patches, measure_named
from mrfreg.models.driver import Step, descend
from mrfreg.models.labels import pattern
from mrfreg.models.pair import Pair
from mrfreg.mrf.energy import Cliques, TableEnergy
from mrfreg.mrf.solvers import expansion
from mrfreg.progress import Progress
from mrfreg.regularizers import simplices
from mrfreg.settings import Settings

LEAST_VOLUME = 0.1
"""No simplex may shrink below this share of itself, so none can flip."""
_FORBIDDEN = 100.0
_MOST_VOXELS = 20_000_000
Guess = Callable[[int, Array], Array]
"""A layer's displacement (n, 3) at world points, in millimetres along the fixed grid's axes."""


@dataclass(frozen=True, eq=False)
class Bent:
    """A mesh, and the `shifts` (n, d) of its vertices."""

    mesh: Mesh
    shifts: Array

    def guess(self, layer: int, points: Array) -> Array:
        """By the affine motion of the layer's nearest simplex, which it does not follow far beyond that simplex."""
        from scipy.spatial import KDTree

        mesh, result = self.mesh, np.zeros((len(points), 3))
        own = mesh.simplices[(mesh.layers[mesh.simplices[:, 0]] == layer) | (layer not in mesh.layers)]
        places = ((points - mesh.grid.matrix[:3, 3]) @ np.linalg.inv(mesh.grid.axes).T)[:, mesh.grid.wide]
        near = own[KDTree(mesh.vertices[own].mean(1)).query(places)[1]]
        corners = np.concatenate([mesh.vertices[near], np.ones((*near.shape, 1))], 2).transpose(0, 2, 1)
        shares = np.maximum(np.linalg.solve(corners, np.c_[places, np.ones(len(places))][..., None]), -0.5)
        result[:, mesh.grid.wide] = (shares * self.shifts[near]).sum(1) / shares.sum(1)
        return result

    def untangled(self, more: Callable[[Array], Array] | None = None) -> "Bent":
        """Smooths the shifts around crushed simplices, and around `more(shifts)` of them, until there are none."""
        mesh, shifts, attempt = self.mesh, self.shifts.copy(), 0
        counts = np.bincount(mesh.simplices.ravel())[:, None]
        while True:
            bad = np.flatnonzero(mesh.volume_ratios(shifts[mesh.simplices]) < LEAST_VOLUME)
            if not len(bad := more(shifts) if more and not len(bad) else bad):
                return Bent(mesh, shifts)
            attempt, changing = attempt + 1, np.zeros(len(shifts), bool)
            changing[mesh.simplices[bad]] = True
            for _ in range(attempt // 8):
                changing[mesh.simplices[changing[mesh.simplices].any(1)]] = True
            means = shifts[mesh.simplices].mean(1).repeat(mesh.simplices.shape[1], 0)
            around = np.transpose([np.bincount(mesh.simplices.ravel(), part) for part in means.T]) / counts
            shifts[changing] = around[changing] * (0.9 if attempt > 80 else 1)  # shrinking always ends the matter

    def field(self, grid: Grid, layers: Image | None) -> Field:
        """On a grid parallel to the mesh's. Within a layer it does not fold."""
        coarser = max(np.prod(grid.shape) / _MOST_VOXELS, 1) ** (1 / grid.wide.sum())
        grid = grid.respaced(coarser * grid.spacing_mm)
        labels = labels_on(layers, grid)
        mesh, inside, made = self.mesh.on(grid, labels), ~borders(labels), list[Field]()

        def folded(shifts: Array) -> Array:
            made[:] = [Field(grid, mesh.spread(shifts[mesh.simplices]))]
            return np.unique(mesh.owners[inside & (made[0].determinants < LEAST_VOLUME / 4)])

        Bent(mesh, self.shifts).untangled(folded)
        return made[0]


def bend(pair: Pair, layers: Image | None, guess: Guess, settings: Settings, progress: Progress) -> Bent:
    """Coarse to fine, each mesh starting from the one before."""
    own = settings.mesh
    for level in range(own.levels):
        coarseness = 2 ** (own.levels - 1 - level)
        voxel_mm = min(settings.polish.voxel_mm * coarseness, own.spacing_mm * coarseness / 2)
        grid = pair.fixed.grid.respaced(np.maximum(voxel_mm, pair.fixed.grid.spacing_mm))
        problem = MeshProblem(pair, grid, voxel_mm, own.spacing_mm * coarseness, layers, guess, settings)
        solve, part = partial(expansion.solve, sweeps=1), progress.level(level, own.levels)
        bent = Bent(problem.mesh, descend(problem.start, problem.step, solve, own.cycles, 0.5, part, 0.05))
        guess = bent.guess
    return bent


class _Terms(Cliques):
    """`costs_of` takes the shifts (cliques, order, d) that the labels lead to, which are `choices` (n, labels, d)."""

    def __init__(self, nodes: Array, costs_of: Callable[[Array], Array], choices: Array) -> None:
        self.nodes, self._costs_of, self._choices = nodes, costs_of, choices

    def costs(self, *labels: Array) -> Array:
        flat = self._choices.reshape(-1, self._choices.shape[2])
        return self._costs_of(flat.take(self.nodes * self._choices.shape[1] + np.transpose(labels), 0))


class MeshProblem:
    """A vertex may step along an axis, as its neighbours may too, or down the measure's gradient (§3.6.4)."""

    def __init__(
        self, pair: Pair, grid: Grid, voxel_mm: float, spacing_mm: float, layers: Image | None, guess: Guess,
        settings: Settings,
    ) -> None:  # fmt: skip
        own, (fixed, moving) = settings.mesh, pair.levels(grid, voxel_mm)
        image = fixed.values if own.shape == "adapted" else None
        self.mesh = mesh = Mesh.over(grid, spacing_mm, labels_on(layers, grid), image)
        shifts, points = np.zeros(mesh.vertices.shape, np.float32), mesh.points()
        for layer in np.unique(mesh.layers):
            shifts[mesh.layers == layer] = guess(int(layer), points[mesh.layers == layer])[:, grid.wide]
        self.start = Bent(mesh, shifts).untangled().shifts
        usable = fixed.usable & pair.covered(moving, grid, mesh.spread(self.start[mesh.simplices]))
        self._measure = measure_named(settings.polish.first_measure)(
            fixed, usable, settings.polish.window_voxels, settings.polish.noise
        )
        self._pull, self._voxel_mm = partial(pair.pull, moving, grid), voxel_mm
        voxels = np.abs(mesh.volumes).mean() / grid.spacing_mm[grid.wide].prod() / (2 if grid.is_flat else 6)
        self._patches = Patches.of(mesh.owners, len(mesh.simplices), float(voxels))
        cliques, penalty = getattr(simplices, own.regularizer)(mesh)
        weight = settings.stiffness * own.smoothness
        self._terms = [(mesh.simplices, self._likelihood), (cliques, lambda shifts: weight * penalty(shifts))]
        self._axes = pattern("axes", 1, grid.wide)[:, grid.wide]

    def step(self, shifts: Array, scale: float) -> Step[Array]:
        steps = np.broadcast_to(self._axes, (len(shifts), *self._axes.shape))
        steps = np.concatenate([steps[:, :1], self._downhill(shifts)[:, None], steps[:, 1:]], 1)
        choices = (shifts[:, None] + scale * self._voxel_mm / 2 * steps).astype(np.float32)
        terms = [_Terms(nodes, costs, choices) for nodes, costs in self._terms if len(nodes)]

        def outcomes(labels: Array) -> Iterator[Array]:
            yield Bent(self.mesh, choices[np.arange(len(labels)), labels]).untangled().shifts

        energy = TableEnergy.of_cliques(np.zeros(choices.shape[:2]), terms)
        return Step(energy, np.zeros(len(shifts), np.int64), outcomes, self.objective, per=len(self.mesh.simplices))

    def objective(self, shifts: Array) -> float:
        return float(sum(costs(shifts[nodes]).sum(dtype=float) for nodes, costs in self._terms))

    def _likelihood(self, corners: Array) -> Array:
        costs = self._measure.node_costs(self._pull(self.mesh.spread(corners)), self._patches)[:, 0]
        return np.asarray(costs + _FORBIDDEN * (self.mesh.volume_ratios(corners) < LEAST_VOLUME))

    def _downhill(self, shifts: Array) -> Array:
        force = np.empty((3, *self.mesh.grid.shape), np.float32)
        warped = self._pull(self.mesh.spread(shifts[self.mesh.simplices]), gradient=force)
        self._measure.adapt(warped)
        force *= self._measure.slope(warped)[1]
        slopes = self.mesh.gathered(force[self.mesh.grid.wide].reshape(shifts.shape[1], -1))
        steepness = np.linalg.norm(slopes, axis=1, keepdims=True)
        return np.asarray(-slopes / (steepness + 0.3 * steepness.mean() + 1e-20))
