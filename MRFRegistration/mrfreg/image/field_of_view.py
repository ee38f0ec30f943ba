"""Finds where a scan has no data though it has voxels: around a cylinder, a fan, a slab, a box or an extracted organ.

Such a blank is one even value that reaches the rim of the grid. It is missing data, and its outline no edge, if
- its value is neither the darkest nor the brightest, so that it cannot be air or paper; or
- it cuts through tissue in this scan alone, or in a far smaller part of the body than in the other; or
- it lies beyond a plane or a cylinder that cuts through tissue.

Otherwise both scans were cut out alike, as two extracted brains are, and the outline is anatomy that they share.
"""

import weakref
from dataclasses import dataclass

import numpy as np

from mrfreg.image import components
from mrfreg.image.box_filter import box_mean, grown
from mrfreg.image.grid import Grid, map_points
from mrfreg.image.scan import Scan
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.parallel import run_slabs, side_by_side

_MOST_VOXELS = 1_000_000
_LEAST_BLANK = 0.02
_TISSUE, _CUT_SHARE = 0.15, 0.25
"""An outline is a cut if more than this share of it borders on values this far from the blank's."""
_FAINTEST_TISSUE = 0.02
_FAR_SMALLER = 0.6
_FLAT_SHARE, _ROUND_SHARE = 0.1, 0.4
"""Of an outline, within a voxel of one plane or cylinder. A plane touches about 3% of a brain, and a cylinder 12%."""
_SEEDS = 80
_SHADED_SHARE = 0.04
"""Of a cylinder's diameter. A cone beam's reconstruction is too dark or too bright that far in from its edge."""


@dataclass(frozen=True, eq=False)
class _Blank:
    """Found on a sample of the scan's voxels."""

    value: float
    grid: Grid
    step: Array
    outline: Array
    """World points (n, 3) just inside the data."""
    on_tissue: Array
    """Which of them are in tissue, and not in the noise of air."""
    data: Array
    """World points (m, 3) throughout what is not blank."""
    volume: float

    @property
    def is_grey(self) -> bool:
        """Neither air nor paper."""
        return _TISSUE < self.value < 1 - _TISSUE

    @property
    def is_cut(self) -> bool:
        return bool(self.on_tissue.mean() > _CUT_SHARE)


_known: "weakref.WeakKeyDictionary[Scan, tuple[weakref.ref[Scan], Scan | None, Scan | None]]" = (
    weakref.WeakKeyDictionary()
)
"""Each fixed scan's last answer, which the checks of a result ask for again."""


def mask_blank_background(fixed: Scan, moving: Scan) -> tuple[Scan, Scan]:
    """A scan with nothing missing comes back itself."""
    if (known := _known.get(fixed)) is None or known[0]() is not moving:
        first, second = side_by_side(_blank_of, (fixed,), (moving,))
        masked = side_by_side(_masked, (fixed, first, second), (moving, second, first))
        known = _known[fixed] = weakref.ref(moving), masked[0], masked[1]
    return known[1] or fixed, known[2] or moving


def _masked(scan: Scan, blank: _Blank | None, other: _Blank | None) -> Scan | None:
    if blank is None:
        return None
    present = _within_surfaces(blank, scan.grid)
    is_alone = other is None or not other.is_cut or blank.volume < _FAR_SMALLER * other.volume
    if blank.is_grey or (blank.is_cut and is_alone):
        kept = _clear_of(blank, scan)
        present = kept if present is None else present & kept
    if present is None or np.count_nonzero(present) < _LEAST_BLANK * present.size:
        return None
    present = present if scan.present is None else scan.present & present
    values = np.empty_like(scan.values)
    run_slabs(lambda a, b: np.multiply(scan.values[a:b], present[a:b], out=values[a:b]), len(values))
    return Scan(scan.grid, values, present, scan.mask)


def _clear_of(blank: _Blank, scan: Scan) -> Array:
    """The voxels that lie more than two from the blank. A dark pocket, such as a brain's ventricle, is anatomy."""
    one = scan.grid.non_singleton_axes.astype(int)
    is_data = grown(scan.values != np.float32(blank.value), one)
    if (
        not blank.is_grey
        and (pockets := components.pockets(~is_data[tuple(slice(None, None, n) for n in blank.step)])).any()
    ):
        pockets = grown(pockets, one)
        for axis in (2, 1, 0):
            pockets = pockets.take(np.arange(is_data.shape[axis]) // blank.step[axis], axis)
        is_data |= pockets
    return ~grown(~is_data if scan.present is None else scan.present & ~is_data, 3 * one)


def _blank_of(scan: Scan) -> _Blank | None:
    wide = scan.grid.non_singleton_axes
    spacing_mm = scan.size_mm / _MOST_VOXELS ** (1 / wide.sum())
    step = np.maximum(np.rint(spacing_mm / scan.grid.spacing_mm), 1).astype(int)
    sample = tuple(slice(None, None, n) for n in step)
    values, one = np.ascontiguousarray(scan.values[sample]), wide.astype(int).tolist()
    present = np.ones(values.shape, bool) if scan.present is None else scan.present[sample]
    rim = np.concatenate([values.take([0, -1], axis)[present.take([0, -1], axis)] for axis in np.flatnonzero(wide)])
    if not rim.size:
        return None
    found, counts = np.unique(rim, return_counts=True)
    differs = values != (value := found[counts.argmax()])
    core = ~grown(differs, one) & present
    if np.count_nonzero(core) < _LEAST_BLANK * core.size:
        return None
    is_blank = grown(core, one) | ~present
    data, along = values[~is_blank], np.moveaxis(values, int(np.argmax(values.shape)), 0)
    # In an image of even patches, such as a thresholded one, being even says nothing.
    if data.size < 100 or np.mean((along[1:] == along[:-1])[along[1:] != value]) > 0.7:
        return None
    beside = np.zeros(values.shape, bool)
    for axis in np.flatnonzero(wide):
        marks, source = np.moveaxis(beside, axis, 0), np.moveaxis(is_blank & present, axis, 0)
        marks[1:] |= source[:-1]
        marks[:-1] |= source[1:]
    if not (outline := beside & ~is_blank).any():
        return None
    inside = (~is_blank).astype(np.float32)
    around = box_mean(values * inside, one)[outline] / box_mean(inside, one)[outline]
    grid = scan.grid.window(0, values.shape, step)
    volume = data.size * float(grid.spacing_mm[wide].prod())
    places = np.flatnonzero(~is_blank)[:: 1 + data.size // 1000]
    points = (
        map_points(grid.matrix, index)
        for index in (np.argwhere(outline), np.transpose(np.unravel_index(places, values.shape)))
    )
    # Soft tissue on CT takes up a sliver of the range, so the contrast that is asked of it is the data's own.
    contrast = np.clip(np.median(np.abs(data - value)) / 2, _FAINTEST_TISSUE, _TISSUE)
    return _Blank(float(value), grid, step, next(points), np.abs(around - value) > contrast, next(points), volume)


def _within_surfaces(blank: _Blank, grid: Grid) -> Array | None:
    """The voxels inside every plane and cylinder that the data ends at; None if there is none."""
    stride = 1 + len(blank.outline) // 1500
    points, on_tissue, present = blank.outline[::stride], blank.on_tissue[::stride], None
    if grid.is_flat or not on_tissue.any():
        return None
    z, y, x = (axis.astype(np.float32) for axis in np.ogrid[: grid.shape[0], : grid.shape[1], : grid.shape[2]])

    def along(direction: Array) -> Array:
        a, b, c, d = (direction @ grid.matrix[:3]).astype(np.float32)
        in_plane = b * y + c * x + d
        return np.asarray(a * z + in_plane if abs(a) > 1e-6 else in_plane)  # an upright cylinder needs only one plane

    for normal, height in _planes(points, on_tissue, blank):
        inside = along(normal) < height
        present = inside if present is None else present & inside
    for axis in range(3):
        across = np.linalg.svd(grid.axes[:, axis][None])[2][1:]
        if circle := _circle(points @ across.T, on_tissue, float(np.delete(blank.grid.spacing_mm, axis).max())):
            (u, v), radius = circle
            if np.linalg.norm(blank.data @ across.T - (u, v), axis=1).max() > 1.02 * radius:
                continue  # the blank is within the circle, as in a hole
            inside = (along(across[0]) - u) ** 2 + (along(across[1]) - v) ** 2 < (radius * (1 - 2 * _SHADED_SHARE)) ** 2
            present = inside if present is None else present & inside
    return None if present is None else np.broadcast_to(present, grid.shape).copy()


def _planes(points: Array, on_tissue: Array, blank: _Blank) -> list[tuple[Array, float]]:
    """The outward normal and the height of each plane that bounds the data, and that much tissue touches.

    Each is fitted to the outline around one of its points, and then to whatever lies that close to it.
    """
    seeds = points[on_tissue][:: 1 + on_tissue.sum() // _SEEDS]
    distances = ((points - seeds[:, None]) ** 2).sum(-1)
    weights = distances <= np.quantile(distances, _FLAT_SHARE / 2, axis=1, keepdims=True)
    centred, middle = points - points.mean(0), blank.data.mean(0) - points.mean(0)
    products = (centred[:, :, None] * centred[:, None]).reshape(-1, 9)
    for _ in range(4):
        shares = weights / np.maximum(weights.sum(1, keepdims=True), 1)
        means = shares @ centred
        normals = np.linalg.eigh((shares @ products).reshape(-1, 3, 3) - means[:, :, None] * means[:, None])[1][..., 0]
        normals *= np.where(((means - middle) * normals).sum(1, keepdims=True) < 0, -1, 1)
        voxel_mm = np.abs(normals @ blank.grid.matrix[:3, :3]).max(1)
        weights = np.abs(normals @ centred.T - (normals * means).sum(1, keepdims=True)) < 0.8 * voxel_mm[:, None]
    heights = (np.vstack([points, blank.data]) @ normals.T).max(0)
    depths = heights - points @ normals.T
    touches, planes = (depths < 1.2 * voxel_mm) & on_tissue[:, None], []
    while (counts := touches.sum(0)).max() > _FLAT_SHARE * len(points):
        face = int(counts.argmax())
        planes.append((normals[face], float(heights[face] - 0.5 * voxel_mm[face])))
        touches[touches[:, face].copy()] = False
    return planes


def _circle(points: Array, on_tissue: Array, pixel_mm: float) -> tuple[Array, float] | None:
    """The centre and the radius of a circle that holds all the points (n, 2), with much tissue on it."""
    angles = np.linspace(0, 2 * np.pi, _SEEDS, endpoint=False)
    corners = points[np.unique((points @ np.array([np.cos(angles), np.sin(angles)])).argmax(0))]
    triples = corners[np.random.default_rng(0).integers(len(corners), size=(200, 3))]
    sides, squares = triples[:, 1:] - triples[:, :1], (triples**2).sum(-1)
    is_proper = np.abs(np.linalg.det(sides)) > 0.01 * np.ptp(corners, axis=0).prod()
    if not is_proper.any():
        return None
    centres = np.linalg.solve(2 * sides[is_proper], (squares[:, 1:] - squares[:, :1])[is_proper, :, None])[..., 0]
    distances = np.hypot(points[:, 0] - centres[:, :1], points[:, 1] - centres[:, 1:])
    touches = distances > distances.max(1, keepdims=True) - 2 * pixel_mm
    best = int(touches.mean(1).argmax())
    is_round = touches[best].mean() > _ROUND_SHARE and on_tissue[touches[best]].mean() > _FLAT_SHARE
    return (centres[best], float(distances[best].max())) if is_round else None
