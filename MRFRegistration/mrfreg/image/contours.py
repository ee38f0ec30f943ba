"""Closed planar contours to voxels, and back. A contour stands for the slab that reaches halfway to the next plane."""

from collections.abc import Iterator, Sequence

import numpy as np

from mrfreg.image.grid import Grid, map_points
from mrfreg.image.segmentation import Mask
from mrfreg.runtime.arrays import Array

_FLAT_MM = 0.1
_LONGEST_SLICE_STEP_MM = 15.0
_FINE_PIXEL_MM = 0.35
_MOST_FINE_VOXELS = 12_000_000


class Slabs:
    """The parallel planes that some contours lie in, and how far each plane reaches."""

    def __init__(self, contours: Sequence[Array], normal: Array, lone_thickness_mm: float) -> None:
        heights = np.sort([contour.mean(0) @ normal for contour in contours])
        runs = np.split(heights, np.flatnonzero(np.diff(heights) > _FLAT_MM / 2) + 1)
        self.normal, self.heights = normal, np.array([run.mean() for run in runs])
        gaps = np.diff(self.heights)
        # A gap much longer than those beside it is space between two parts, and not a thick slice.
        beside = np.maximum(np.append(gaps[1:], 0), np.append(0, gaps[:-1])) if len(gaps) > 1 else gaps
        is_step = (gaps < 1.5 * beside) & (gaps <= _LONGEST_SLICE_STEP_MM)
        steps = np.concatenate([[np.nan], np.where(is_step, gaps, np.nan), [np.nan]])
        usual = float(np.median(gaps[is_step])) if is_step.any() else lone_thickness_mm
        below, above = steps[:-1], steps[1:]
        self.below = np.nan_to_num(np.where(np.isnan(below), above, below), nan=usual) / 2
        self.above = np.nan_to_num(np.where(np.isnan(above), below, above), nan=usual) / 2

    @staticmethod
    def of(contours: Sequence[Array], scan: Grid | None) -> "Slabs | None":
        """None unless the contours are flat and parallel."""
        centred = np.concatenate([contour - contour.mean(0) for contour in contours])
        normals = [np.linalg.eigh(centred.T @ centred)[1][:, 0]]
        if scan:
            normals.insert(0, scan.squared_up().axes[:, 0])
        for normal in normals:
            if np.abs(centred @ normal).max() < _FLAT_MM:
                return Slabs(contours, normal, abs(scan.matrix[:3, 0] @ normals[0]) if scan else 1.0)
        return None

    def plane_of(self, contour: Array) -> int:
        return int(np.abs(self.heights - contour.mean(0) @ self.normal).argmin())


def rasterise(contours: Sequence[Array], slabs: Slabs, scan: Grid | None) -> Mask | None:
    """Finely, and where the planes are parallel to the `scan`'s, with a voxel centred on each of its pixels."""
    planes = np.array([slabs.plane_of(contour) for contour in contours])
    used = np.unique(planes)
    heights, below, above = slabs.heights[used], slabs.below[used], slabs.above[used]
    step = float(min(below.min(), above.min()))
    edges = (np.concatenate([heights - below, heights + above]) - (low := heights[0] - below[0])) / (2 * step)
    step *= 2 if np.abs(edges - np.rint(edges)).max() < 0.1 else 0.5
    count = max(1, round((heights[-1] + above[-1] - low) / step))
    step = (heights[-1] + above[-1] - low) / count
    matrix = _in_plane_axes(slabs.normal, scan)
    matrix[:3, 0] = step * slabs.normal
    matrix[:3, 3] += slabs.normal * (low + step / 2 - matrix[:3, 3] @ slabs.normal)
    box = Grid((1, 1, 1), matrix).covering(np.concatenate(contours))
    box = box.window(
        (-map_points(Grid((1, 1, 1), matrix).inverse, box.matrix[:3, 3])[0], 0, 0), (count, *box.shape[1:])
    )
    grid = box.subdivided((1, parts := subdivisions(box), parts))
    values, levels = np.zeros(grid.shape, bool), low + step * (np.arange(count) + 0.5)
    for plane, first, last in zip(used, heights - below, heights + above, strict=True):
        polygons = [map_points(grid.inverse, contours[n])[:, 1:] for n in np.flatnonzero(planes == plane).tolist()]
        values[(levels >= first) & (levels < last)] = _filled(polygons, grid.shape[1:])
    return Mask.of(values, grid)


def subdivisions(box: Grid) -> int:
    """Into how many parts to cut each pixel, each way. It is odd, so that one part keeps the pixel's centre."""
    wanted = max(3, np.ceil(box.spacing_mm[1:].max() / _FINE_PIXEL_MM) // 2 * 2 + 1)
    most = np.sqrt(_MOST_FINE_VOXELS / np.prod(box.shape, dtype=float))
    return int(max(1, (min(wanted, most) - 1) // 2 * 2 + 1))


def _in_plane_axes(normal: Array, scan: Grid | None) -> Array:
    if scan and np.abs(normal @ scan.axes[:, 1:]).max() < 1e-4:
        return scan.matrix.copy()
    across = np.cross(np.eye(3)[np.abs(normal).argmin()], normal)
    across *= (min(1.0, scan.spacing_mm.min()) if scan else 1.0) / np.linalg.norm(across)
    matrix = np.eye(4)
    matrix[:3, 1], matrix[:3, 2] = np.cross(normal, across), across
    return matrix


def _filled(polygons: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """A polygon within another is a hole, and one within a hole an island. Polygons that only overlap are joined."""
    result, earlier = np.zeros(shape, bool), list[Array]()
    for inside in sorted((_interior(polygon, shape) for polygon in polygons), key=np.count_nonzero, reverse=True):
        area = np.count_nonzero(inside)
        around = [other for other in earlier if np.count_nonzero(other & inside) > 0.98 * area]
        if not any(np.array_equal(other, inside) for other in around):
            result[inside] = len(around) % 2 == 0
            earlier.append(inside)
    return result


def _interior(polygon: Array, shape: tuple[int, ...]) -> Array:
    """The pixels whose centres have an odd number of the polygon's edges to their left."""
    start, end = polygon, np.roll(polygon, -1, 0)
    first, stop = (
        np.clip(np.ceil(pick(start[:, 0], end[:, 0])), 0, shape[0]).astype(int) for pick in (np.minimum, np.maximum)
    )
    edge = np.repeat(np.arange(len(polygon)), stop - first)
    rows = first[edge] + np.arange(len(edge)) - (np.cumsum(stop - first) - (stop - first))[edge]
    along = (rows - start[edge, 0]) / (end[edge, 0] - start[edge, 0])
    columns = np.clip(np.ceil(start[edge, 1] + along * (end - start)[edge, 1]), 0, shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, 1)[:, :-1]


def outlines(plane: Array, parts: int) -> Iterator[Array]:
    """Closed polygons of (row, column) around the marked pixels, which are `parts` times finer than a scan's."""
    from contourpy import contour_generator

    for line in contour_generator(z=np.pad(plane, 1).astype(np.float32)).lines(0.5):
        points = np.asarray(line)[:-1, ::-1] - 1
        points = points[:: parts if len(points) > 24 * parts else 1]
        before, after = points - np.roll(points, 1, 0), np.roll(points, -1, 0) - points
        yield points[before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]]  # without those on a straight line
