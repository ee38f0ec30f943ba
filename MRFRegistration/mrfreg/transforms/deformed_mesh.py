"""A mesh whose vertices have moved. ITK and VTK have no such transform, so it ends as a displacement field."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfreg.image.grid import Grid, Image
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.field import DisplacementField, borders
from mrfreg.transforms.mesh import Mesh
from mrfreg.transforms.resample import labels_on

LEAST_VOLUME = 0.1
"""No simplex may shrink below this share of itself, so none can flip."""
_MOST_VOXELS = 20_000_000


@dataclass(frozen=True, eq=False)
class DeformedMesh:
    """A mesh, and the `shifts` (n, d) of its vertices."""

    mesh: Mesh
    shifts: Array

    def displacement_at(self, layer: int, points: Array) -> Array:
        """By the affine motion of the layer's nearest simplex, which it does not follow far beyond that simplex."""
        from scipy.spatial import KDTree

        mesh, result = self.mesh, np.zeros((len(points), 3))
        simplices = mesh.simplices[(mesh.layers[mesh.simplices[:, 0]] == layer) | (layer not in mesh.layers)]
        places = ((points - mesh.grid.matrix[:3, 3]) @ np.linalg.inv(mesh.grid.axes).T)[:, mesh.grid.non_singleton_axes]
        near = simplices[KDTree(mesh.vertices[simplices].mean(1)).query(places)[1]]
        corners = np.concatenate([mesh.vertices[near], np.ones((*near.shape, 1))], 2).transpose(0, 2, 1)
        shares = np.maximum(np.linalg.solve(corners, np.c_[places, np.ones(len(places))][..., None]), -0.5)
        result[:, mesh.grid.non_singleton_axes] = (shares * self.shifts[near]).sum(1) / shares.sum(1)
        return result

    def untangled(self, more: Callable[[Array], Array] | None = None) -> "DeformedMesh":
        """Smooths the shifts around crushed simplices, and around `more(shifts)` of them, until there are none."""
        mesh, shifts, attempt = self.mesh, self.shifts.copy(), 0
        counts = np.bincount(mesh.simplices.ravel())[:, None]
        while True:
            bad = np.flatnonzero(mesh.volume_ratios(shifts[mesh.simplices]) < LEAST_VOLUME)
            if not len(bad := more(shifts) if more and not len(bad) else bad):
                return DeformedMesh(mesh, shifts)
            attempt, changing = attempt + 1, np.zeros(len(shifts), bool)
            changing[mesh.simplices[bad]] = True
            for _ in range(attempt // 8):
                changing[mesh.simplices[changing[mesh.simplices].any(1)]] = True
            means = shifts[mesh.simplices].mean(1).repeat(mesh.simplices.shape[1], 0)
            around = np.transpose([np.bincount(mesh.simplices.ravel(), part) for part in means.T]) / counts
            shifts[changing] = around[changing] * (
                0.9 if attempt > 80 else 1
            )  # shrinking the shifts towards zero must end it

    def field(self, grid: Grid, layers: Image | None) -> DisplacementField:
        """On a grid parallel to the mesh's. Within a layer it does not fold."""
        coarser = max(np.prod(grid.shape) / _MOST_VOXELS, 1) ** (1 / grid.non_singleton_axes.sum())
        grid = grid.respaced(coarser * grid.spacing_mm)
        layer_of_voxel = labels_on(layers, grid)
        mesh, inside, latest = self.mesh.on(grid, layer_of_voxel), ~borders(layer_of_voxel), list[DisplacementField]()

        def folded(shifts: Array) -> Array:
            latest[:] = [DisplacementField(grid, mesh.spread(shifts[mesh.simplices]))]
            return np.unique(mesh.owners[inside & (latest[0].determinants < LEAST_VOLUME / 4)])

        DeformedMesh(mesh, self.shifts).untangled(folded)
        return latest[0]
