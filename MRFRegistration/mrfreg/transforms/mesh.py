"""Piecewise-affine motion on triangles or tetrahedra (thesis eq. 3.18), in layers that share no vertex."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfreg.image.box_filter import box_mean
from mrfreg.image.grid import Grid
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs

_SNAP = 0.25
"""How far a vertex may leave the lattice along an axis, in cells."""
_LEAST_SHARE = 0.3
"""Of its volume on the lattice, which a simplex keeps when vertices are snapped."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """Covers `grid`. `vertices` (n, d) are millimetres along its wide axes, from its first voxel.

    Column k of `simplices` (m, d + 1) holds only vertices of colour k. So when every simplex moves its k-th corner,
    the mesh stays whole, and 2^(d + 1) warps price all the choices of a fusion move for all simplices.
    """

    grid: Grid
    vertices: Array
    simplices: Array
    layers: Array
    """The layer of each vertex."""
    owners: Array
    """The simplex of each voxel."""
    weights: Array
    """Each voxel's barycentric coordinates (d + 1, voxels)."""

    @staticmethod
    def over(grid: Grid, spacing_mm: float, layers: Array, image: Array | None = None) -> "Mesh":
        """Each value of `layers` gets the simplices that its voxels lie in. Vertices snap to an `image`'s edges."""
        voxel_mm, shape = grid.spacing_mm[grid.non_singleton_axes], np.array(grid.shape)[grid.non_singleton_axes]
        cells = np.maximum(np.rint(shape / np.maximum(spacing_mm / voxel_mm, 1)), 1).astype(int)
        lattice, simplices = _lattice(cells)
        index = lattice * (shape / cells) - 0.5
        if image is not None:
            index = _snapped(index, simplices, (lattice > 0) & (lattice < cells), image.squeeze(), shape / cells)
        owners, weights = _locate(index, simplices, grid)
        used, owners = np.unique(layers.ravel().astype(np.int64) * len(simplices) + owners, return_inverse=True)
        corners = simplices[used % len(simplices)] + (used // len(simplices) * len(index))[:, None]
        kept, renumbered = np.unique(corners, return_inverse=True)
        vertices, owners = index[kept % len(index)] * voxel_mm, owners.reshape(grid.shape).astype(np.int32)
        return Mesh(grid, vertices, renumbered.reshape(corners.shape), kept // len(index), owners, weights)

    def points(self) -> Array:
        """The vertices in the world."""
        return np.asarray(self.vertices @ self.grid.axes[:, self.grid.non_singleton_axes].T + self.grid.matrix[:3, 3])

    def on(self, grid: Grid, layers: Array) -> "Mesh":
        """The same mesh over a parallel grid. A voxel that its layer does not cover extends the nearest simplex."""
        from scipy.spatial import KDTree

        start_mm = (self.grid.inverse @ grid.matrix)[:3, 3] * self.grid.spacing_mm
        vertices = self.vertices - start_mm[grid.non_singleton_axes]
        index, flat = vertices / grid.spacing_mm[grid.non_singleton_axes], layers.ravel()
        owners, weights = _locate(index, self.simplices, grid, self.layers[self.simplices[:, 0]], flat)
        for layer in np.unique(flat[owners < 0]):
            lost = np.flatnonzero((owners < 0) & (flat == layer))
            in_layer = np.flatnonzero((self.layers[self.simplices[:, 0]] == layer) | (layer not in self.layers))
            places = np.transpose(np.unravel_index(lost, grid.shape))[:, grid.non_singleton_axes]
            tree = KDTree(vertices[self.simplices[in_layer]].mean(1))
            owners[lost] = in_layer[tree.query(places * grid.spacing_mm[grid.non_singleton_axes])[1]]
            shares = _barycentric(index[self.simplices])[owners[lost]] @ np.c_[places, np.ones(len(lost))][..., None]
            weights[:, lost] = shares[..., 0].T
        return replace(self, grid=grid, vertices=vertices, owners=owners.reshape(grid.shape), weights=weights)

    def spread(self, corners: Array) -> Array:
        """The displacement (3, *grid.shape), from the shift (m, d + 1, d) of each simplex's corners."""
        result = np.zeros((3, self.owners.size), np.float32)
        arguments = self.owners.reshape(-1), self.weights, np.ascontiguousarray(corners, np.float32)
        run_slabs(
            _spread, self.owners.size, *arguments, np.flatnonzero(self.grid.non_singleton_axes), result, least=16384
        )
        return result.reshape(3, *self.grid.shape)

    def gathered(self, values: Array) -> Array:
        """The transpose of `spread` for vertices: (n, k) from values (k, voxels)."""
        ends = self.simplices[self.owners.ravel()].T
        return np.transpose(
            [np.bincount(ends.ravel(), (self.weights * row).ravel(), len(self.vertices)) for row in values]
        )

    def volume_ratios(self, corners: Array) -> Array:
        return np.asarray(volumes(self.vertices[self.simplices] + corners) / self.volumes)

    @cached_property
    def volumes(self) -> Array:
        return volumes(self.vertices[self.simplices])

    @cached_property
    def neighbours(self) -> tuple[Array, Array]:
        """For each shared face: a simplex's corners and then the far corner of the other, and the stencil on those
        d + 2 vertices that is zero for an affine motion."""
        order = self.simplices.shape[1]
        rows = []
        for colour in range(order):
            faces = np.delete(self.simplices, colour, 1)
            ranked = np.lexsort(faces.T)
            first = np.flatnonzero((faces[ranked[1:]] == faces[ranked[:-1]]).all(1))
            rows.append(np.c_[self.simplices[ranked[first]], self.simplices[ranked[first + 1], colour]])
        nodes = np.concatenate(rows)
        far = np.c_[self.vertices[nodes[:, -1]], np.ones(len(nodes))]
        shares = (_barycentric(self.vertices[nodes[:, :-1]]) @ far[..., None])[..., 0]
        return nodes, np.c_[shares, -np.ones(len(nodes))]


def volumes(corners: Array) -> Array:
    """Signed, times d!, of simplices (m, d + 1, d)."""
    edges = (corners[:, 1:] - corners[:, :1]).transpose(1, 2, 0)
    if len(edges) == 2:
        return np.asarray(edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0])
    return np.asarray((edges[0] * np.cross(edges[1], edges[2], axis=0)).sum(0))


def _lattice(cells: Array) -> tuple[Array, Array]:
    """Kuhn's triangulation: a simplex for each path along a cell's edges from one corner to the opposite one."""
    count = len(cells)
    lattice = np.indices(tuple(cells + 1)).reshape(count, -1).T
    strides = np.append(np.cumprod((cells + 1)[:0:-1])[::-1], 1)
    paths = np.array([np.cumsum([0, *order]) for order in itertools.permutations(strides)])
    simplices = (np.flatnonzero((lattice < cells).all(1))[:, None, None] + paths).reshape(-1, count + 1)
    return lattice, np.take_along_axis(simplices, np.argsort(lattice.sum(1)[simplices] % (count + 1), 1), 1)


def _snapped(index: Array, simplices: Array, is_free: Array, image: Array, cell: Array) -> Array:
    """Each vertex goes to the strongest edge near it, and back by halves while that crushes a simplex."""
    squares = sum(np.gradient(image, axis=axis) ** 2 for axis in range(image.ndim))
    strength = box_mean(np.reshape(squares, (1, *image.shape)[-3:]).astype(np.float32), [image.ndim - 2, 1, 1])
    offsets = np.array(list(itertools.product((0, -0.5, 0.5, -1, 1), repeat=image.ndim))) * _SNAP * cell
    trials = index[:, None] + offsets * is_free[:, None]
    voxels = np.clip(np.rint(trials), 0, np.array(image.shape) - 1).astype(int)
    edge_strength = strength.reshape(image.shape)[*np.moveaxis(voxels, -1, 0)] + strength.mean()
    moves = (
        trials[np.arange(len(index)), (edge_strength * (1 - 0.5 * ((offsets / cell) ** 2).sum(1))).argmax(1)] - index
    )
    while (crushed := volumes((index + moves)[simplices]) / volumes(index[simplices]) < _LEAST_SHARE).any():
        moves[simplices[crushed]] /= 2
    return np.asarray(index + moves)


def _barycentric(corners: Array) -> Array:
    """For each simplex, the matrix from (point, 1) to its barycentric coordinates."""
    return np.linalg.inv(np.concatenate([corners, np.ones((*corners.shape[:2], 1))], 2).transpose(0, 2, 1))


def _locate(
    index: Array, simplices: Array, grid: Grid, of_simplex: Array | None = None, of_voxel: Array | None = None
) -> tuple[Array, Array]:
    """Each voxel's simplex within its own layer, or -1, and its coordinates there. `index` is in voxels."""
    corners, size = index[simplices], int(np.prod(grid.shape))
    maps, boxes = np.zeros((*simplices.shape, 4)), np.zeros((len(simplices), 2, 3), np.int64)
    maps[..., np.append(grid.non_singleton_axes, True)] = _barycentric(corners)
    boxes[..., grid.non_singleton_axes] = np.stack([np.ceil(corners.min(1) - 1e-6), np.floor(corners.max(1) + 1e-6)], 1)
    boxes = np.clip(boxes + [[0], [1]], 0, grid.shape)
    owners, weights = np.full(size, -1, np.int32), np.zeros((simplices.shape[1], size), np.float32)
    simplex_layers, voxel_layers = (
        np.zeros(n, np.int32) if a is None else a.astype(np.int32)
        for a, n in ((of_simplex, len(maps)), (of_voxel, size))
    )
    _rasterise(maps, boxes, simplex_layers, voxel_layers, grid.shape[1], grid.shape[2], owners, weights)
    return owners, weights


@kernel
def _rasterise(
    maps: Array, boxes: Array, of_simplex: Array, of_voxel: Array, height: int, width: int, owners: Array,
    weights: Array,
) -> None:  # fmt: skip
    shares = np.empty(len(weights))
    for simplex in range(len(maps)):
        m, box = maps[simplex], boxes[simplex]
        for z in range(box[0, 0], box[1, 0]):
            for y in range(box[0, 1], box[1, 1]):
                for x in range(box[0, 2], box[1, 2]):
                    voxel, least = (z * height + y) * width + x, 1.0
                    for k in range(len(shares)):
                        shares[k] = m[k, 0] * z + m[k, 1] * y + m[k, 2] * x + m[k, 3]
                        least = min(least, shares[k])
                    if least > -1e-6 and of_voxel[voxel] == of_simplex[simplex]:
                        owners[voxel] = simplex
                        for k in range(len(shares)):
                            weights[k, voxel] = shares[k]


@kernel
def _spread(start: int, stop: int, owners: Array, weights: Array, corners: Array, axes: Array, result: Array) -> None:
    for voxel in range(np.uint64(start), np.uint64(stop)):
        simplex = np.uint64(owners[voxel])
        for axis in range(len(axes)):
            total = np.float32(0)
            for k in range(len(weights)):
                total += weights[k, voxel] * corners[simplex, k, axis]
            result[np.uint64(axes[axis]), voxel] = total
