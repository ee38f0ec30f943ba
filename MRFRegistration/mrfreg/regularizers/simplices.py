"""The mesh model's penalties (thesis §3.4.4.2). Each takes the shifts (cliques, order, d) of its cliques' vertices."""

import itertools
from collections.abc import Callable

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs
from mrfreg.transforms.mesh import Mesh

Penalty = tuple[Array, Callable[[Array], Array]]
"""The cliques' vertices, and their costs."""


def angles(mesh: Mesh) -> Penalty:
    """Eq. 3.21, which leaves rotation and even scaling free. A tetrahedron has the twelve angles of its faces.

    Angles cannot tell a simplex from its mirror image; the model forbids that separately.
    """
    corners = np.zeros((*mesh.simplices.shape, 3), np.float32)
    corners[..., : mesh.vertices.shape[1]] = mesh.vertices[mesh.simplices]
    faces = np.array(list(itertools.combinations(range(corners.shape[1]), 3)))

    def costs(shifts: Array) -> Array:
        result, moves = np.empty(len(corners), np.float32), np.ascontiguousarray(shifts, np.float32)
        run_slabs(_angle_changes, len(corners), corners, moves, faces, result, least=2048)
        return result

    return mesh.simplices, costs


def affine(mesh: Mesh) -> Penalty:
    """How far a simplex's affine motion misses the far corner of its neighbour. It leaves all affine motion free."""
    nodes, stencils = mesh.neighbours
    stencils = (stencils / np.abs(mesh.volumes).mean() ** (1 / mesh.vertices.shape[1])).astype(np.float32)[:, None]

    def costs(shifts: Array) -> Array:
        misses = (stencils @ shifts)[:, 0]
        return np.asarray(np.sqrt(np.einsum("ck,ck->c", misses, misses)) * (len(mesh.simplices) / max(len(nodes), 1)))

    return nodes, costs


@kernel
def _angle_changes(start: int, stop: int, corners: Array, shifts: Array, faces: Array, result: Array) -> None:
    sides, angles = np.empty((2, 3)), np.empty((2, 2))
    for simplex in range(start, stop):
        total = 0.0
        for face in faces:
            for moved in range(2):
                for side in range(2):
                    for axis in range(3):
                        sides[side, axis] = corners[simplex, face[side + 1], axis] - corners[simplex, face[0], axis]
                    for axis in range(shifts.shape[2] * moved):
                        sides[side, axis] += shifts[simplex, face[side + 1], axis] - shifts[simplex, face[0], axis]
                aa = ab = bb = 0.0
                for axis in range(3):
                    a, b = sides[0, axis], sides[1, axis]
                    aa, ab, bb = aa + a * a, ab + a * b, bb + b * b
                area = np.sqrt(max(aa * bb - ab * ab, 0.0))
                angles[moved, 0], angles[moved, 1] = np.arctan2(area, ab), np.arctan2(area, aa - ab)
            first, second = angles[1, 0] - angles[0, 0], angles[1, 1] - angles[0, 1]
            total += first * first + second * second + (first + second) ** 2
        result[simplex] = np.sqrt(total / len(faces))
