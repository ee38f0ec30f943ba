"""The cubic B-spline free-form deformation (thesis eq. 3.11)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mrfreg.arrays import Array
from mrfreg.geometry.grid import Grid, map_points
from mrfreg.geometry.separable import Separable
from mrfreg.jit import helper, kernel
from mrfreg.parallel import run_slabs


def basis(positions: Array, count: int, derivative: bool = False) -> Array:
    """The weight of each of `count` control points at `positions`. The end points repeat outwards."""
    below = np.floor(positions)
    t = positions - below
    if derivative:
        weights = -((1 - t) ** 2) / 2, 1.5 * t**2 - 2 * t, 2 * (1 - t) - 1.5 * (1 - t) ** 2, t**2 / 2
    else:
        weights = (1 - t) ** 3 / 6, 2 / 3 - t**2 + t**3 / 2, 2 / 3 - (1 - t) ** 2 + (1 - t) ** 3 / 2, t**3 / 6
    matrix = np.zeros((len(positions), count))
    for tap, weight in enumerate(weights):
        matrix[np.arange(len(positions)), np.clip(below + tap - 1, 0, count - 1).astype(int)] += weight
    return matrix


def control_grid(region: Grid, spacing_mm: ArrayLike) -> Grid:
    """Control points that start on the region's first voxel and cover all of it."""
    return region.window(0, np.ceil(region.extent_mm / spacing_mm - 1e-6) + 1, spacing_mm / region.spacing_mm)


@dataclass(frozen=True, eq=False)
class Spline:
    """`coefficients` (3, *grid.shape) are float32 millimetres along the grid's own axes."""

    IS_LINEAR: ClassVar[bool] = False
    grid: Grid
    coefficients: Array

    @staticmethod
    def zero(grid: Grid) -> "Spline":
        return Spline(grid, np.zeros((3, *grid.shape), np.float32))

    @staticmethod
    def of_vectors(grid: Grid, vectors: Array) -> "Spline":
        """From coefficients (3, *grid.shape) that are LPS vectors."""
        return Spline(grid, np.einsum("ij,j...->i...", np.linalg.inv(grid.axes), vectors).astype(np.float32, order="C"))

    @staticmethod
    def through(grid: Grid, displacement: Array) -> "Spline":
        """The spline that takes the value of an LPS displacement field (*grid.shape, 3) at each of its voxels."""
        from scipy.ndimage import spline_filter

        return Spline.of_vectors(
            grid, np.array([spline_filter(displacement[..., n], mode="reflect") for n in range(3)])
        )

    def bases(self, grid: Grid) -> list[Array]:
        """For each axis of a parallel grid, the control points' weights at its voxels."""
        positions = grid.positions_in(self.grid)
        assert positions is not None
        return [basis(along, count) for along, count in zip(positions, self.grid.shape, strict=True)]

    def on(self, grid: Grid) -> Array:
        """The displacement (3, *grid.shape) at the voxels of any grid, in millimetres along the spline's axes."""
        if grid.positions_in(self.grid) is not None:
            return Separable(self.bases(grid))(self.coefficients)
        return np.ascontiguousarray(self.at(grid.points().reshape(-1, 3)).T, np.float32).reshape(3, *grid.shape)

    def at(self, points: Array) -> Array:
        """The displacement (n, 3) at world points (n, 3), in millimetres along the spline's axes."""
        return self._evaluated(points)[:, :3]

    def determinants_at(self, points: Array) -> Array:
        """The Jacobian determinant of p + displacement(p) at world points (n, 3)."""
        return self._evaluated(points)[:, 3]

    def _evaluated(self, points: Array) -> Array:
        index, found = map_points(self.grid.inverse, points), np.empty((len(points), 4))
        run_slabs(
            _evaluate, len(index), self.coefficients, self.IS_LINEAR, self.grid.spacing_mm, index, found, least=1024
        )
        return found

    def undo(self, points: Array, starts: Array | None = None) -> tuple[Array, Array]:
        """The world points that the deformation takes to `points` (n, 3), and how far each misses in millimetres."""
        targets = map_points(self.grid.inverse, points)
        found, residual_mm = map_points(self.grid.inverse, points if starts is None else starts), np.empty(len(targets))
        run_slabs(
            _invert,
            len(targets),
            self.coefficients,
            self.IS_LINEAR,
            self.grid.spacing_mm,
            targets,
            found,
            residual_mm,
            least=1024,
        )
        return map_points(self.grid.matrix, found), residual_mm

    def refitted(self, grid: Grid) -> "Spline":
        """The least-squares copy of this deformation on parallel control points."""
        dense = grid.window(0, 4 * np.array(grid.shape) - 3, 0.25)
        fits = []
        for old, new in zip(self.bases(dense), Spline.zero(grid).bases(dense), strict=True):
            fit = np.linalg.solve(new.T @ new, new.T @ old)
            fits.append(fit * (np.abs(fit) > 1e-4))
        return Spline(grid, Separable(fits)(self.coefficients))

    def after(self, update: "Spline") -> "Spline":
        """The deformation p ↦ self(update(p)), exact at this spline's control points. The grids are parallel."""
        shift = np.moveaxis(update.on(self.grid), 0, -1) @ self.grid.axes.T
        further = self.at((self.grid.points() + shift).reshape(-1, 3)) @ self.grid.axes.T
        return Spline.through(self.grid, shift + further.reshape(shift.shape))

    def faded(self) -> "Spline":
        """The same deformation, with more control points around it over which it dies away to nothing.

        ITK and VTK continue a spline differently beyond its grid. Once it is zero there, they agree everywhere.
        """
        coefficients, before = self.coefficients, np.zeros(3, int)
        for axis in np.flatnonzero(self.grid.wide):
            ramps = []
            for end in (0, -1):
                across_mm = np.abs(coefficients[axis].take(end, axis)).max()
                length = int(np.ceil(1.5 * across_mm / self.grid.spacing_mm[axis])) + 2
                ramps.append(np.concatenate([np.zeros(3), np.linspace(0, 1, length + 1)]))
            envelope = np.concatenate([ramps[0], np.ones(self.grid.shape[axis]), ramps[1][::-1]]).astype(np.float32)
            before[axis] = len(ramps[0])
            source = np.clip(np.arange(len(envelope)) - before[axis], 0, self.grid.shape[axis] - 1)
            coefficients = coefficients.take(source, axis + 1)
            coefficients *= envelope.reshape(-1, *[1] * (2 - axis))
        return Spline(self.grid.window(-before, coefficients.shape[1:]), coefficients)


@helper
def _value_and_slopes(
    coefficients: Array, is_linear: bool, index: Array, weights: Array, nodes: Array, out: Array
) -> None:
    """Fills `out` (3, 4) with each component's derivatives by the three indices, and then its value."""
    for axis in range(3):
        below = np.floor(index[axis])
        t = index[axis] - below
        s = 1 - t
        w, d = weights[0, axis], weights[1, axis]
        w[0], w[1], w[2], w[3] = s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6
        d[0], d[1], d[2], d[3] = -s * s / 2, t * (1.5 * t - 2), s * (2 - 1.5 * s), t * t / 2
        if is_linear:
            w[0], w[1], w[2], w[3], d[0], d[1], d[2], d[3] = 0, s, t, 0, 0, -1, 1, 0
        for tap in range(4):
            nodes[axis, tap] = min(max(below + tap - 1, 0), coefficients.shape[axis + 1] - 1)
    for component in range(3):
        value = by_z = by_y = by_x = 0.0
        for i in range(4):
            for j in range(4):
                along = slope = 0.0
                for k in range(4):
                    coefficient = coefficients[component, nodes[0, i], nodes[1, j], nodes[2, k]]
                    along += weights[0, 2, k] * coefficient
                    slope += weights[1, 2, k] * coefficient
                value += weights[0, 0, i] * weights[0, 1, j] * along
                by_z += weights[1, 0, i] * weights[0, 1, j] * along
                by_y += weights[0, 0, i] * weights[1, 1, j] * along
                by_x += weights[0, 0, i] * weights[0, 1, j] * slope
        out[component, 0], out[component, 1], out[component, 2], out[component, 3] = by_z, by_y, by_x, value


@helper
def _determinant(m: Array, a: int, b: int, c: int) -> float:
    """Of columns a, b and c."""
    return (  # type: ignore[no-any-return]
        m[0, a] * (m[1, b] * m[2, c] - m[1, c] * m[2, b])
        - m[0, b] * (m[1, a] * m[2, c] - m[1, c] * m[2, a])
        + m[0, c] * (m[1, a] * m[2, b] - m[1, b] * m[2, a])
    )


@kernel
def _evaluate(
    start: int, stop: int, coefficients: Array, is_linear: bool, spacing_mm: Array, index: Array, found: Array
) -> None:
    weights, nodes, local = np.empty((2, 3, 4)), np.empty((3, 4), np.uint32), np.empty((3, 4))
    for n in range(start, stop):
        _value_and_slopes(coefficients, is_linear, index[n], weights, nodes, local)
        for axis in range(3):
            found[n, axis] = local[axis, 3]
            local[axis, axis] += spacing_mm[axis]
        found[n, 3] = _determinant(local, 0, 1, 2) / (spacing_mm[0] * spacing_mm[1] * spacing_mm[2])


@kernel
def _invert(
    start: int, stop: int, coefficients: Array, is_linear: bool, spacing_mm: Array, targets: Array, found: Array,
    residual_mm: Array,
) -> None:  # fmt: skip
    """Newton's method on index + displacement(index) = target, from `found`, in steps of at most a control cell."""
    weights, nodes, local = np.empty((2, 3, 4)), np.empty((3, 4), np.uint32), np.empty((3, 4))
    trial, step = np.empty(3), np.zeros(3)
    for n in range(start, stop):
        best, length = 1e30, 0.0
        for _ in range(200):
            for axis in range(3):
                trial[axis] = found[n, axis] - length * step[axis]
            _value_and_slopes(coefficients, is_linear, trial, weights, nodes, local)
            miss = 0.0
            for axis in range(3):
                local[axis, axis] += spacing_mm[axis]
                local[axis, 3] += (trial[axis] - targets[n, axis]) * spacing_mm[axis]
                miss += local[axis, 3] ** 2
            if miss >= best and length > 1e-3:
                length /= 2
                continue
            best = miss
            for axis in range(3):
                found[n, axis] = trial[axis]
            if best < 1e-8:
                break
            volume = max(_determinant(local, 0, 1, 2), 1e-9)
            step[0] = _determinant(local, 3, 1, 2) / volume
            step[1] = _determinant(local, 0, 3, 2) / volume
            step[2] = _determinant(local, 0, 1, 3) / volume
            length = 1 / max(1.0, abs(step[0]), abs(step[1]), abs(step[2]))
        residual_mm[n] = np.sqrt(best)
