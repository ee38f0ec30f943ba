"""The higher-order CRF on a mesh (thesis §3.4.4): each simplex is a clique, and its likelihood is exact."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mrfreg.config.label_levels import pattern
from mrfreg.config.settings import Settings
from mrfreg.image.grid import Grid, Image
from mrfreg.measures import Patches, measure_named
from mrfreg.mrf.energy import Cliques, TableEnergy
from mrfreg.mrf.solvers import expansion
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.descent import Step, descend
from mrfreg.regularizers import simplices
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.deformed_mesh import LEAST_VOLUME, DeformedMesh
from mrfreg.transforms.mesh import Mesh
from mrfreg.transforms.resample import labels_on

_FORBIDDEN = 100.0
Guess = Callable[[int, Array], Array]
"""A layer's displacement (n, 3) at world points, in millimetres along the fixed grid's axes."""


def label_vertices(
    pair: Pair, layers: Image | None, guess: Guess, settings: Settings, progress: Progress
) -> DeformedMesh:
    """Coarse to fine, each mesh starting from the one before."""
    mesh_settings = settings.mesh
    for level in range(mesh_settings.levels):
        coarseness = 2 ** (mesh_settings.levels - 1 - level)
        voxel_mm = min(settings.polish.voxel_mm * coarseness, mesh_settings.spacing_mm * coarseness / 2)
        grid = pair.fixed.grid.respaced(np.maximum(voxel_mm, pair.fixed.grid.spacing_mm))
        problem = MeshProblem(pair, grid, voxel_mm, mesh_settings.spacing_mm * coarseness, layers, guess, settings)
        solve, part = partial(expansion.solve, sweeps=1), progress.level(level, mesh_settings.levels)
        deformed = DeformedMesh(
            problem.mesh, descend(problem.start, problem.step, solve, mesh_settings.cycles, 0.5, part, 0.05)
        )
        guess = deformed.displacement_at
    return deformed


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
        mesh_settings, (fixed, moving) = settings.mesh, pair.levels(grid, voxel_mm)
        image = fixed.values if mesh_settings.shape == "adapted" else None
        self.mesh = mesh = Mesh.over(grid, spacing_mm, labels_on(layers, grid), image)
        shifts, points = np.zeros(mesh.vertices.shape, np.float32), mesh.points()
        for layer in np.unique(mesh.layers):
            shifts[mesh.layers == layer] = guess(int(layer), points[mesh.layers == layer])[:, grid.non_singleton_axes]
        self.start = DeformedMesh(mesh, shifts).untangled().shifts
        usable = fixed.usable & pair.covered(moving, grid, mesh.spread(self.start[mesh.simplices]))
        name, _, noise = settings.polish.measures[0]
        self._measure = measure_named(name)(fixed, usable, settings.polish.window_voxels, noise)
        self._pull, self._voxel_mm = partial(pair.pull, moving, grid), voxel_mm
        voxels = (
            np.abs(mesh.volumes).mean() / grid.spacing_mm[grid.non_singleton_axes].prod() / (2 if grid.is_flat else 6)
        )
        self._patches = Patches.of(mesh.owners, len(mesh.simplices), float(voxels))
        cliques, penalty = getattr(simplices, mesh_settings.regularizer)(mesh)
        weight = settings.stiffness * mesh_settings.smoothness
        self._terms = [(mesh.simplices, self._data_term), (cliques, lambda shifts: weight * penalty(shifts))]
        self._axes = pattern("axes", 1, grid.non_singleton_axes)[:, grid.non_singleton_axes]

    def step(self, shifts: Array, scale: float) -> Step[Array]:
        steps = np.broadcast_to(self._axes, (len(shifts), *self._axes.shape))
        steps = np.concatenate([steps[:, :1], self._downhill(shifts)[:, None], steps[:, 1:]], 1)
        choices = (shifts[:, None] + scale * self._voxel_mm / 2 * steps).astype(np.float32)
        terms = [_Terms(nodes, costs, choices) for nodes, costs in self._terms if len(nodes)]

        def outcomes(labels: Array) -> Iterator[Array]:
            yield DeformedMesh(self.mesh, choices[np.arange(len(labels)), labels]).untangled().shifts

        energy = TableEnergy.of_cliques(np.zeros(choices.shape[:2]), terms)
        return Step(energy, np.zeros(len(shifts), np.int64), outcomes, self.objective, per=len(self.mesh.simplices))

    def objective(self, shifts: Array) -> float:
        return float(sum(costs(shifts[nodes]).sum(dtype=float) for nodes, costs in self._terms))

    def _data_term(self, corners: Array) -> Array:
        costs = self._measure.node_costs(self._pull(self.mesh.spread(corners)), self._patches)[:, 0]
        return np.asarray(costs + _FORBIDDEN * (self.mesh.volume_ratios(corners) < LEAST_VOLUME))

    def _downhill(self, shifts: Array) -> Array:
        force = np.empty((3, *self.mesh.grid.shape), np.float32)
        warped = self._pull(self.mesh.spread(shifts[self.mesh.simplices]), gradient=force)
        self._measure.adapt(warped)
        force *= self._measure.slope(warped)[1]
        slopes = self.mesh.gathered(force[self.mesh.grid.non_singleton_axes].reshape(shifts.shape[1], -1))
        steepness = np.linalg.norm(slopes, axis=1, keepdims=True)
        return np.asarray(-slopes / (steepness + 0.3 * steepness.mean() + 1e-20))
