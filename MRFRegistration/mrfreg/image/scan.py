"""An image made ready to register: in standard order, on a unit intensity range, with its Gaussian pyramid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfreg.image import intensity
from mrfreg.image.box_filter import box_mean, grown
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.intensity import CEILING
from mrfreg.image.separable import Separable, gaussian_matrix
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs

_KEPT_LEVELS = 8
_SMALL = 1_000_000
_BLUR = 0.42
"""A level's Gaussian has this sigma in its own voxels: its full width at half maximum is one voxel."""


@dataclass(frozen=True, eq=False)
class Level:
    """One resolution of a scan. `usable` is False where data is missing or masked out."""

    grid: Grid
    values: Array
    usable: Array
    trust: Array | None = None

    @cached_property
    def with_gaps(self) -> Array:
        """The values, with NaN where they are not usable."""
        return self.values if self.usable.all() else np.where(self.usable, self.values, np.float32(np.nan))


@dataclass(eq=False)
class Scan:
    """`values` are float32 from 0 to about 1. `present` and `mask` are None where they would be True throughout."""

    grid: Grid
    values: Array
    present: Array | None = None
    mask: Array | None = None
    trust: Array | None = None
    """Multiplies each voxel's part in a deformable measure."""
    margin: float = 0.0
    """How much background around the anatomy counts with it, at the least, as a share of the scan's size."""

    def __post_init__(self) -> None:
        self._levels: dict[tuple[float, ...], Level] = {}
        self._halved: Scan | None = None

    def level(self, voxel_mm: float, other_mm: Array | float = 0.0) -> Level:
        """The scan blurred to `voxel_mm`, and sampled a little more finely so that interpolation adds little blur.

        Along each axis it is also blurred to `other_mm`, the resolution of the scan that it will be compared with.
        """
        blur_mm = np.maximum(voxel_mm, np.broadcast_to(other_mm, 3))
        grid = self.grid.respaced(np.maximum(np.maximum(voxel_mm / 1.5, blur_mm / 2), self.grid.spacing_mm))
        key = voxel_mm, *blur_mm.tolist()
        self._levels[key] = self._levels.pop(key) if key in self._levels else self.on(grid, blur_mm)
        if len(self._levels) > _KEPT_LEVELS:
            del self._levels[next(iter(self._levels))]
        return self._levels[key]

    def on(self, grid: Grid, voxel_mm: Array | float) -> Level:
        """The scan on a parallel grid. Each axis is blurred only by as much as it is finer than `voxel_mm`."""
        positions = grid.positions_in(self.grid)
        assert positions is not None
        z, y, x = (np.abs(along - (n - 1) / 2) <= n / 2 for along, n in zip(positions, self.grid.shape, strict=True))
        usable, source = z[:, None, None] & y[:, None] & x, self._coarsest_for(voxel_mm)
        shrink = _shrinking(source.grid, grid, voxel_mm)
        values = shrink(source.values)
        if source.present is not None:
            share = shrink(source.present)
            usable &= share > 0.8
            _fill_gaps(values, share, (3 * grid.non_singleton_axes).tolist())
        if source.mask is not None:
            share = shrink(source.mask)
            usable &= share > 0.3 * share.max()
        return Level(grid, values, usable, None if source.trust is None else shrink(source.trust))

    def _coarsest_for(self, voxel_mm: Array | float) -> "Scan":
        """Far blurrier levels start from a smaller copy, so that the whole scan is read only a few times."""
        spacing_mm = self.grid.spacing_mm
        is_halved = (np.array(self.grid.shape) > 32) & (
            spacing_mm < 1.5 * spacing_mm[self.grid.non_singleton_axes].min()
        )
        if self.values.size < _SMALL or not is_halved.any() or (voxel_mm < 3.5 * spacing_mm)[is_halved].any():
            return self
        if self._halved is None:
            count = np.where(is_halved, np.array(self.grid.shape) // 2 + 1, self.grid.shape)
            grid = self.grid.window(
                0, count, np.where(is_halved, (np.array(self.grid.shape) - 1) / np.maximum(count - 1, 1), 1)
            )
            shrink = _shrinking(self.grid, grid, grid.spacing_mm)
            shares = (None if one is None else shrink(one) for one in (self.present, self.mask, self.trust))
            self._halved = Scan(grid, shrink(self.values), next(shares), next(shares), next(shares))
        return self._halved._coarsest_for(voxel_mm)

    @cached_property
    def size_mm(self) -> float:
        """The side of a cube, or square, as large as the field of view."""
        sides = (self.grid.spacing_mm * self.grid.shape)[self.grid.non_singleton_axes]
        return float(np.prod(sides) ** (1 / len(sides)))

    @cached_property
    def anatomy(self) -> Image:
        """A coarse map of where there is something to register: usable voxels on or beside more than background."""
        voxel_mm = self.size_mm / (160 if self.grid.is_flat else 48)
        level = self.on(self.grid.respaced(np.maximum(voxel_mm, self.grid.spacing_mm)), voxel_mm)
        filled = np.abs(level.values - np.float32(intensity.background(level.values))) > 0.04
        margin_mm = max(2 * voxel_mm, self.margin * self.size_mm)
        near = grown(filled, np.rint(margin_mm / level.grid.spacing_mm).astype(int))
        return Image(near & level.usable if (near & level.usable).any() else level.usable, level.grid)

    @cached_property
    def anatomy_voxels(self) -> Array:
        """The indices (n, 3) at which the anatomy's map is True."""
        return np.argwhere(self.anatomy.values)

    @cached_property
    def anatomy_points(self) -> Array:
        """The world positions (n, 3) of the anatomy's voxels."""
        return map_points(self.anatomy.grid.matrix, self.anatomy_voxels)

    @cached_property
    def radius_mm(self) -> float:
        """The anatomy's root mean square distance from its middle."""
        return max(float(np.sqrt(self.anatomy_points.var(0).sum())), self.size_mm / 50)

    @cached_property
    def anatomy_box(self) -> Grid:
        return self.grid.around(self.anatomy_points, 0)

    @cached_property
    def surroundings(self) -> float:
        """The value all around the rim, which then presumably goes on beyond it; NaN if the anatomy is cut off."""
        rim = np.concatenate(
            [self.values.take([0, -1], axis).ravel() for axis in np.flatnonzero(self.grid.non_singleton_axes)]
        )
        usual = float(np.median(rim))
        return usual if np.mean(np.abs(rim - usual) < 0.04) > 0.9 and self.present is None else np.nan

    @property
    def without_mask(self) -> "Scan":
        """Not cached when it is the scan itself: that cycle would keep the pyramids alive."""
        return self if self.mask is None else self._unmasked

    @cached_property
    def _unmasked(self) -> "Scan":
        return Scan(self.grid, self.values, self.present)


def _fill_gaps(values: Array, share: Array, radii: list[int]) -> None:
    """Gaps take the values around them, or their rim would pass for an edge. `share` is how much of each is present."""
    planes = (
        array.reshape(len(values), -1) for array in (values, share, box_mean(values, radii), box_mean(share, radii))
    )
    run_slabs(_divide, len(values), *planes)


@kernel
def _divide(start: int, stop: int, values: Array, share: Array, sums: Array, shares: Array) -> None:
    for z in range(start, stop):
        for n in range(values.shape[1]):
            own, around = (values[z, n], share[z, n]), (sums[z, n], shares[z, n])
            total, weight = own if own[1] > np.float32(0.2) else around
            values[z, n] = min(max(total / max(weight, np.float32(1e-6)), np.float32(0)), np.float32(CEILING))


def _shrinking(source: Grid, target: Grid, voxel_mm: Array | float) -> Separable:
    positions = target.positions_in(source)
    assert positions is not None
    sigmas = _BLUR * np.sqrt(np.maximum((voxel_mm / source.spacing_mm) ** 2 - 1, 0))
    return Separable([gaussian_matrix(*axis) for axis in zip(positions, source.shape, sigmas, strict=True)])


def blur_to_match(fixed: Grid, moving: Grid, matrix: Array) -> tuple[Array, Array]:
    """Along each axis of the fixed grid, how coarse the moving one's voxels are once aligned; and the reverse."""

    def along(grid: Grid, other: Grid, to_grid: Array) -> Array:
        return np.asarray(
            np.linalg.norm(grid.axes.T @ to_grid[:3, :3] @ (other.matrix[:3, :3] * other.non_singleton_axes), axis=1)
        )

    return along(fixed, moving, np.linalg.inv(matrix)), along(moving, fixed, matrix)
