"""Regions that move as rigid bodies. A spline reproduces a linear motion wherever all its control points follow it."""

from dataclasses import dataclass

import numpy as np

from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline

_MOST_POINTS = 2_000_000


@dataclass(frozen=True, eq=False)
class _Body:
    nodes: Array
    positions: Array
    """World positions (n, 3) of the control points."""


class RigidBodies:
    """Each connected part of each label is one body. It takes the corners of every control cell that it touches."""

    def __init__(self, labels: Image, nodes: Grid, matrix: Array) -> None:
        from scipy import ndimage

        self._nodes, self._matrix = nodes, matrix
        voxels = np.argwhere(labels.values)
        voxels = voxels[:: 1 + len(voxels) // _MOST_POINTS]
        # Points throughout each voxel, so that a coarse label map misses no control cell.
        parts = np.clip(np.ceil(labels.grid.spacing_mm / nodes.spacing_mm.min()), 1, 4).astype(int)
        inside = (np.argwhere(np.ones(parts)) + 0.5) / parts - 0.5
        owner = np.zeros(nodes.shape, np.int64)
        values = np.unique(labels.values[*voxels.T], return_inverse=True)[1] + 1
        for offset in inside:
            index = map_points(nodes.inverse @ labels.grid.matrix, voxels + offset)
            is_near = (np.abs(index - (np.array(nodes.shape) - 1) / 2) <= np.array(nodes.shape) / 2).all(1)
            for corner in np.argwhere(np.ones((2, 2, 2))):
                owner[*np.clip(np.floor(index[is_near]).astype(int) + corner, 0, np.array(nodes.shape) - 1).T] = values[
                    is_near
                ]
        self.bodies = []
        for value in np.unique(owner[owner > 0]):
            for indices in ndimage.value_indices(ndimage.label(owner == value)[0], ignore_value=0).values():
                self.bodies.append(
                    _Body(np.ravel_multi_index(indices, nodes.shape), map_points(nodes.matrix, np.transpose(indices)))
                )
        self.is_rigid = owner > 0

    def straighten(self, spline: BSpline) -> None:
        """Moves each body's control points to the nearest rigid motion of the whole transform."""
        coefficients, axes = spline.coefficients.reshape(3, -1), self._nodes.axes
        for body in self.bodies:
            moved = map_points(self._matrix, body.positions + coefficients[:, body.nodes].T @ axes.T)
            arms = body.positions - body.positions.mean(0)
            left, _, right = np.linalg.svd((moved - moved.mean(0)).T @ arms)
            turn = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
            wanted = map_points(np.linalg.inv(self._matrix), arms @ turn.T + moved.mean(0)) - body.positions
            coefficients[:, body.nodes] = np.linalg.solve(axes, wanted.T) * self._nodes.non_singleton_axes[:, None]

    def share(self, gradient: Array) -> None:
        """Replaces the forces on each body by the shift and turn that they add up to."""
        forces, axes = gradient.reshape(3, -1), self._nodes.axes
        for body in self.bodies:
            arms, body_forces = body.positions - body.positions.mean(0), forces[:, body.nodes].T @ axes.T
            inertia = (arms**2).sum() * np.eye(3) - arms.T @ arms
            spin = np.linalg.lstsq(inertia, np.cross(arms, body_forces).sum(0), rcond=1e-9)[0]
            forces[:, body.nodes] = np.linalg.solve(axes, (body_forces.mean(0) + np.cross(spin, arms)).T)
