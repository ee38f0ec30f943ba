"""Interpolation for outputs. Unlike `sampling`, it keeps the voxel type and NaN, and is exact on voxels."""

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, nan_kernel
from mrfreg.runtime.parallel import run_slabs

_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_ON_VOXEL = 1e-3
"""Files round their geometry, so a position this close to a voxel, in voxels, is that voxel."""
NO_DISPLACEMENT = np.empty((3, 0, 0, 0), np.float32)


def interpolate(
    values: Array, matrix: Array, to_index: Array, displacement: Array, method: str, fill: float, out: Array
) -> None:
    """Fills `out` with `values` at index `matrix` · (z, y, x, 1) + `to_index` · u, for u in `displacement` (3, ...).

    Both arrays are contiguous and of one type. More than half a voxel outside `values`, the result is `fill`.
    """
    is_whole = values.dtype.kind != "f"
    if is_whole:
        fill = min(max(round(fill), np.iinfo(values.dtype).min), np.iinfo(values.dtype).max)
    out[...] = fill
    matrices = np.ascontiguousarray(matrix[:3], float), np.ascontiguousarray(to_index, float)
    rows = out.shape[0] * out.shape[1]
    run_slabs(_interpolate, rows, values, *matrices, displacement, _TAPS[method], is_whole, out, least=64)


@helper
def _snapped(position: float, count: int) -> float:
    position = min(max(position, 0.0), count - 1.0)
    nearest = np.floor(position + 0.5)
    return float(nearest) if abs(position - nearest) < _ON_VOXEL else position


@helper
def _weight(offset: float, taps: int) -> float:
    """A tent for two taps, and Keys's cubic for four."""
    t = abs(offset)
    if taps == 2:
        return 1 - t
    return (1.5 * t - 2.5) * t * t + 1 if t <= 1 else ((2.5 - 0.5 * t) * t - 4) * t + 2


@helper
def _trilinear(values: Array, z: float, y: float, x: float) -> float:
    k, j, i = np.uintp(z), np.uintp(y), np.uintp(x)
    fz, fy, fx = z - k, y - j, x - i
    k1, j1, i1 = k + np.uintp(fz > 0), j + np.uintp(fy > 0), i + np.uintp(fx > 0)
    a, b = (1 - fx) * values[k, j, i] + fx * values[k, j, i1], (1 - fx) * values[k, j1, i] + fx * values[k, j1, i1]
    c, d = (1 - fx) * values[k1, j, i] + fx * values[k1, j, i1], (1 - fx) * values[k1, j1, i] + fx * values[k1, j1, i1]
    return float((1 - fz) * (a + fy * (b - a)) + fz * (c + fy * (d - c)))


@helper
def _blend_of_numbers(values: Array, z: float, y: float, x: float, taps: int) -> float:
    """Passes over NaN, and stays within the range of the neighbours, so that a cubic invents no negative dose."""
    total = weights = 0.0
    least, most, reach = np.inf, -np.inf, taps // 2
    for k in range(int(z) - reach + 1, int(z) + reach + 1):
        for j in range(int(y) - reach + 1, int(y) + reach + 1):
            row = values[min(max(k, 0), values.shape[0] - 1), min(max(j, 0), values.shape[1] - 1)]
            row_weight = _weight(z - k, taps) * _weight(y - j, taps)
            for i in range(int(x) - reach + 1, int(x) + reach + 1):
                value, weight = float(row[min(max(i, 0), len(row) - 1)]), row_weight * _weight(x - i, taps)
                if np.isfinite(value) and weight != 0:
                    total, weights = total + weight * value, weights + weight
                    least, most = min(least, value), max(most, value)
    return min(max(total / max(weights, 1e-9), least), most)


@nan_kernel
def _interpolate(
    start: int, stop: int, values: Array, matrix: Array, to_index: Array, displacement: Array, taps: int,
    is_whole: bool, out: Array,
) -> None:  # fmt: skip
    depth, height, width = values.shape
    position = np.empty((3, out.shape[2]))
    for row in range(start, stop):
        k, j = row // out.shape[1], row % out.shape[1]
        for axis in range(3):
            first = matrix[axis, 0] * k + matrix[axis, 1] * j + matrix[axis, 3]
            for i in range(out.shape[2]):
                position[axis, i] = first + matrix[axis, 2] * i
            for component in range(3 if displacement.size else 0):
                for i in range(out.shape[2]):
                    position[axis, i] += to_index[axis, component] * displacement[component, k, j, i]
        for i in range(out.shape[2]):
            z, y, x = position[0, i], position[1, i], position[2, i]
            if not (-0.5 <= z < depth - 0.5 and -0.5 <= y < height - 0.5 and -0.5 <= x < width - 0.5):
                continue
            z, y, x = _snapped(z, depth), _snapped(y, height), _snapped(x, width)
            nearest = values[np.uintp(z + 0.5), np.uintp(y + 0.5), np.uintp(x + 0.5)]
            if taps == 1 or (z == int(z) and y == int(y) and x == int(x)) or not np.isfinite(float(nearest)):
                out[k, j, i] = nearest
                continue
            blend = _trilinear(values, z, y, x) if taps == 2 else np.nan
            if not np.isfinite(blend):
                blend = _blend_of_numbers(values, z, y, x, taps)
            out[k, j, i] = np.rint(blend) if is_whole else blend
