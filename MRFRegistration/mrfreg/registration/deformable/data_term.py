"""What the images say of each control point's labels: the efficient likelihood scheme (thesis §3.4.3.1)."""

import numpy as np

from mrfreg.config.label_levels import LabelLevel
from mrfreg.image.grid import Grid
from mrfreg.image.separable import Separable
from mrfreg.measures import PRODUCT, Cells, measure_named
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.parallel import run_slabs
from mrfreg.transforms.bspline import BSpline

_STILL = np.zeros((1, 3))
_MOST_KEPT = 25_000_000


class DataTerm:
    """For one grid of `nodes`. The voxels that count are those that overlap under the first `spline`."""

    def __init__(self, pair: Pair, nodes: Grid, spline: BSpline, level: LabelLevel, measure: str) -> None:
        self._pair, self._nodes, self._voxel_mm, wide = pair, nodes, level.voxel_mm, pair.region.non_singleton_axes
        self._cell = np.where(wide, level.cell_voxels, 1)
        shape = np.maximum(np.array(nodes.shape) - 1, 1) * self._cell
        self._grid = nodes.window(0.5 * wide / self._cell, shape, 1 / self._cell)
        fixed, self._moving = pair.levels(self._grid, level.voxel_mm)
        self._measure = measure_named(measure)(fixed, pair.overlap(fixed, self._moving, spline))

    def adapt(self, spline: BSpline) -> None:
        self._measure.adapt(self._pair.pull(self._moving, self._grid, spline.on(self._grid)))

    def now(self, spline: BSpline) -> Array:
        """The cost (nodes, 1) of standing still."""
        return self._shared(spline, _STILL)

    def costs(self, spline: BSpline, vectors: Array, still: int) -> Array:
        """The cost (nodes, labels) of `vectors` (labels, 3) or (nodes, labels, 3). Label `still` is zero.

        A label's gain counts only as far as the moving scan has data there. Beyond that data the image is a smear
        of its border, which can match anything better than real anatomy does.
        """
        if vectors.ndim > 2 or spline.coefficients.any():
            return self._discounted(spline, vectors, still)
        known, arrays = self._pair.first_costs, (self._pair.matrix, self._grid.matrix, self._cell, vectors)
        scans = self._pair.fixed, self._pair.moving, self._pair.trust
        key = *scans, type(self._measure), self._grid.shape, *(array.tobytes() for array in arrays)
        if key in known:
            return known[key].copy()
        unary = self._discounted(spline, vectors, still)
        if unary.size < _MOST_KEPT:
            if len(known) > 1:
                known.popitem()
            known[key] = unary.copy()
        return unary

    def _discounted(self, spline: BSpline, vectors: Array, still: int) -> Array:
        unary, share = (self._shared_with_cover if vectors.ndim == 2 else self._per_node_with_cover)(spline, vectors)

        def discount(start: int, stop: int) -> None:
            costs, cover = unary[start:stop], share[start:stop]
            gains = np.maximum(costs[:, still, None] - costs, 0)
            costs += gains * np.clip(2 - 2 * cover / np.maximum(cover[:, still, None], 1e-6), 0, 1)

        run_slabs(discount, len(unary), least=1 + 50_000 // unary.shape[1])
        return unary

    def gradient(self, spline: BSpline) -> Array:
        """Of the cost, by each node's displacement: (3, *nodes)."""
        force = np.empty((3, *self._grid.shape), np.float32)
        warped = self._pair.pull(self._moving, self._grid, spline.on(self._grid), gradient=force)
        force *= self._measure.slope(warped)[1]
        bases = BSpline.zero(self._nodes).bases(self._grid)
        return Separable([basis.T / count for basis, count in zip(bases, self._cell, strict=True)])(force)

    def _shared_with_cover(self, spline: BSpline, vectors: Array) -> tuple[Array, Array]:
        shifts = np.rint(vectors / self._voxel_mm).astype(np.int64)
        return self._shared(spline, vectors), self._cover(spline, Cells(self._cell, shifts, np.abs(shifts).max(0)))

    def _per_node_with_cover(self, spline: BSpline, vectors: Array) -> tuple[Array, Array]:
        """Every node takes its own version of a label at once, which is one warp for each label."""
        cells, per_label = Cells(self._cell, np.zeros((1, 3), np.int64), np.zeros(3, np.int64)), []
        base = spline.on(self._grid)
        for label in vectors.transpose(1, 2, 0):
            displacement = base + BSpline(self._nodes, label.reshape(3, *self._nodes.shape)).on(self._grid)
            costs = self._measure.node_costs(self._pair.pull(self._moving, self._grid, displacement), cells)
            per_label.append([costs.reshape(-1), self._cover(displacement, cells)[:, 0]])
        unary, share = np.ascontiguousarray(np.transpose(per_label, (1, 2, 0)))
        return unary, share

    def _cover(self, moved: BSpline | Array, cells: Cells) -> Array:
        grid, weight = self._grid.padded(cells.margin), self._measure.weight
        covered = self._pair.covered(self._moving, grid, moved.on(grid) if isinstance(moved, BSpline) else moved)
        return cells.means(weight, covered.astype(np.float32), weight, PRODUCT).reshape(-1, len(cells.shifts))

    def _shared(self, spline: BSpline, vectors: Array) -> Array:
        """Labels that differ by whole voxels share one warp of the moving scan."""
        voxels = np.round(vectors / self._voxel_mm, 6)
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
