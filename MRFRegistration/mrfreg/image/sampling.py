"""Trilinear interpolation: of scattered points under many poses, and of whole displaced grids.

Points go through in runs of a fixed length. Locating and blending them vectorises; only fetching voxels does not.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, intrinsic, kernel, nan_kernel
from mrfreg.runtime.parallel import run_slabs

_RUN, _LANES = 256, 8
_NO_GRADIENT = np.empty((3, 0, 0, 0), np.float32)
_NO_TAPS = (np.empty((0, 4), np.int64), np.empty((0, 4), np.float32)) * 2


def sample_poses(values: Array, points: Array, matrices: Array, outside: float = np.nan) -> Array:
    """`values` at float32 `points` (3, n) under each of `matrices` (p, 4, 4), which lead to its indices.

    The result is (p, n), with `outside` more than half a voxel outside the volume.
    """
    samples = np.empty((len(matrices), points.shape[1]), np.float32)
    _sample_poses(
        *_volume(values), points, np.ascontiguousarray(matrices[:, :3], np.float32), np.float32(outside), samples
    )
    return samples


def warp(
    values: Array, matrix: Array, to_index: Array, displacement: Array, outside: float | None = None,
    gradient: Array = _NO_GRADIENT,
) -> Array:  # fmt: skip
    """`values` at index `matrix` · (z, y, x, 1) + `to_index` · u for each vector u of `displacement` (3, z, y, x).

    More than half a voxel outside, the result is `outside`; with None, the border is repeated outwards.
    `gradient` receives the result's derivative by the displacement.
    """
    warped = np.empty(displacement.shape[1:], np.float32)
    Warp(values, matrix, to_index, warped.shape, outside)(displacement, warped, gradient)
    return warped


class Warp:
    """What `warp` works out before it sees a displacement on a grid of this `shape`."""

    def __init__(
        self, values: Array, matrix: Array, to_index: Array, shape: tuple[int, ...], outside: float | None = None
    ) -> None:
        down, across = (np.outer(matrix[:3, axis], np.arange(shape[axis])) for axis in (1, 2))
        in_plane = ((down + matrix[:3, 3:])[:, :, None] + across[:, None]).reshape(3, -1)
        matrices = (np.ascontiguousarray(part, np.float32) for part in (in_plane, matrix[:3, 0], to_index, to_index.T))
        self._arguments: tuple[Any, ...] = *_volume(values), *matrices, outside is not None, np.float32(outside or 0)

    def __call__(self, displacement: Array, warped: Array, gradient: Array, taps: Sequence[Array] = _NO_TAPS) -> None:
        """With `taps`, the displacement is a spline's that has been evaluated along x alone.

        They are the four control points (n, 4) of each plane and their weights, and then the same for each row.
        """
        depth = len(warped)
        outputs = warped.reshape(depth, -1), gradient.reshape(3, depth, gradient.size // (3 * depth))
        flat = np.ascontiguousarray(displacement, np.float32).reshape(3, displacement.shape[1], -1)
        run_slabs(_warp, depth, *self._arguments, flat, warped.shape[2], *taps, *outputs)


def _volume(values: Array) -> tuple[Array, Array, Array]:
    """The voxels in a row, the shape and the strides. Voxels are fetched in pairs, so rows need at least two."""
    stored = values if values.shape[2] > 1 else values.repeat(2, 2)
    strides = np.array([stored[0].size, stored.shape[2], 1]) * (np.array(values.shape) > 1)
    return stored.reshape(-1), np.array(values.shape), strides


@intrinsic
def _fetch_pairs(typing_context: Any, source: Any, further: Any, offsets: Any, first: Any, target: Any, to: Any) -> Any:
    """Reads two adjacent voxels `further` past each of eight `offsets`, from `first` on.

    The near ones go to `target` from `to` on, and the far ones a run later, as two stores in place of eight.
    """
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: int, more: int = 0) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.gep(data, [builder.add(arguments[array + 1], arguments[1].type(more))])

        lane, pair = ir.IntType(32), ir.DoubleType()
        pairs = ir.Constant(ir.VectorType(pair, _LANES), None)
        for n in range(_LANES):
            voxel = builder.gep(address(0), [builder.load(address(2, n))])
            pairs = builder.insert_element(
                pairs, builder.load(builder.bitcast(voxel, pair.as_pointer()), align=4), lane(n)
            )
        voxels = builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2 * _LANES))
        for side in range(2):
            order = ir.Constant(ir.VectorType(lane, _LANES), list(range(side, 2 * _LANES, 2)))
            chosen = builder.shuffle_vector(voxels, voxels, order)
            builder.store(chosen, builder.bitcast(address(4, side * _RUN), chosen.type.as_pointer()), align=4)

    return types.void(source, types.intp, offsets, types.intp, target, types.intp), generate


@intrinsic
def _prefetch(typing_context: Any, source: Any, at: Any) -> Any:
    """Asks for source[at] to be brought into the cache. It may lie outside the array."""
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, flag = context.make_array(signature.args[0])(context, builder, arguments[0]).data, ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(prefetch, [address, flag(0), flag(2), flag(1)])  # for reading, into the second level, as data

    return types.void(source, types.intp), generate


@helper
def _fetch(
    values: Array, shape: Array, strides: Array, position: Array, offset: Array, inside: Array, corners: Array,
    rows_ahead: int,
) -> None:  # fmt: skip
    """Fills `corners` (4, 2, run) with the voxels around each position (3, run), which becomes a fraction.

    A warp waits on memory most of all, so the voxels that lie `rows_ahead` are asked for early.
    """
    for n in range(_RUN):
        offset[n], inside[n] = 0, 1
    for axis in range(3):
        last, last_cell = np.float32(shape[axis] - 1), np.float32(max(shape[axis] - 2, 0))
        stride = np.int32(strides[axis])
        for n in range(_RUN):
            clamped = min(max(position[axis, n], np.float32(0)), last)
            inside[n] *= np.float32(abs(clamped - position[axis, n]) <= np.float32(0.5))
            cell = min(np.floor(clamped), last_cell)
            position[axis, n] = clamped - cell
            offset[n] += np.int32(cell) * stride
    dz, dy = strides[0], strides[1]
    for n in range(0, _RUN, _LANES):
        for edge in range(4):
            further = dz * (edge >> 1) + dy * (edge & 1)
            _fetch_pairs(values, further, offset, n, corners, 2 * edge * _RUN + n)
            if rows_ahead:
                _prefetch(values, offset[n] + further + rows_ahead * dy)


@helper
def _between(low: np.float32, high: np.float32, fraction: np.float32) -> np.float32:
    return low + fraction * (high - low)


@helper
def _along_x(corners: Array, edge: int, n: int, fraction: np.float32) -> tuple[np.float32, np.float32]:
    """The value and the slope on one of the cell's four edges along x."""
    low = corners[2 * edge * _RUN + n]
    slope = corners[(2 * edge + 1) * _RUN + n] - low
    return low + fraction * slope, slope


@helper
def _blend(corners: Array, fraction: Array, inside: Array, fills: bool, fill: np.float32, blended: Array) -> None:
    """Fills `blended` (4, run) with the slopes along z, y and x, which are zero outside, and then the value."""
    for n in range(_RUN):
        fz, fy, fx = fraction[0, n], fraction[1, n], fraction[2, n]
        (a, slope_a), (b, slope_b) = _along_x(corners, 0, n, fx), _along_x(corners, 1, n, fx)
        (c, slope_c), (d, slope_d) = _along_x(corners, 2, n, fx), _along_x(corners, 3, n, fx)
        near, far = _between(a, b, fy), _between(c, d, fy)
        blended[n] = inside[n] * (far - near)
        blended[_RUN + n] = inside[n] * _between(b - a, d - c, fz)
        blended[2 * _RUN + n] = inside[n] * _between(_between(slope_a, slope_b, fy), _between(slope_c, slope_d, fy), fz)
        blended[3 * _RUN + n] = fill if fills & (inside[n] == 0) else _between(near, far, fz)


@helper
def _combine(weights: Array, first: Array, second: Array, third: Array, constant: np.float32, out: Array) -> None:
    a, b, c = weights[0], weights[1], weights[2]
    for n in range(len(out)):
        out[n] = constant + a * first[n] + b * second[n] + c * third[n]


@nan_kernel
def _sample_poses(
    values: Array, shape: Array, strides: Array, points: Array, matrices: Array, fill: np.float32, samples: Array
) -> None:
    position, corners = np.zeros((3, _RUN), np.float32), np.empty(8 * _RUN, np.float32)
    offset, inside, blended = np.empty(_RUN, np.int32), np.empty(_RUN, np.float32), np.empty(4 * _RUN, np.float32)
    for first in range(0, points.shape[1], _RUN):  # all poses for a few points: they read nearly the same voxels
        size = min(_RUN, points.shape[1] - first)
        x, y, z = points[0, first:], points[1, first:], points[2, first:]
        for pose in range(len(matrices)):
            for axis in range(3):
                _combine(matrices[pose, axis], x, y, z, matrices[pose, axis, 3], position[axis, :size])
            _fetch(values, shape, strides, position, offset, inside, corners, 0)
            _blend(corners, position, inside, True, fill, blended)
            out = samples[pose, first:]
            for n in range(size):
                out[n] = blended[3 * _RUN + n]


@helper
def _mix(source: Array, first: int, stride: int, taps: Array, weights: Array, out: Array) -> None:
    """The weighted sum of four runs of `source`, each of which starts its tap's number of strides past `first`."""
    a, b = source[first + taps[0] * stride :], source[first + taps[1] * stride :]
    c, d = source[first + taps[2] * stride :], source[first + taps[3] * stride :]
    share_a, share_b, share_c, share_d = weights[0], weights[1], weights[2], weights[3]
    for n in range(len(out)):
        out[n] = share_a * a[n] + share_b * b[n] + share_c * c[n] + share_d * d[n]


@helper
def _along_y(sheet: Array, width: int, taps: Array, weights: Array, first: int, size: int, moves: Array) -> None:
    """Fills `moves` (3, run) for a run of a plane's voxels, from the spline's `sheet` (3, control rows, width)."""
    for y in range(first // width, (first + size - 1) // width + 1):
        start, stop = max(y * width - first, 0), min((y + 1) * width - first, size)
        for axis in range(3):
            x, out = first + start - y * width, moves[axis * _RUN + start : axis * _RUN + stop]
            _mix(sheet, axis * (len(sheet) // 3) + x, width, taps[y], weights[y], out)


@kernel
def _warp(
    start: int, stop: int, values: Array, shape: Array, strides: Array, in_plane: Array, per_slice: Array,
    to_index: Array, by_displacement: Array, fills: bool, fill: np.float32, displacement: Array, width: int,
    taps_z: Array, weights_z: Array, taps_y: Array, weights_y: Array, warped: Array, gradient: Array,
) -> None:  # fmt: skip
    position, corners = np.zeros((3, _RUN), np.float32), np.empty(8 * _RUN, np.float32)
    offset, inside, blended = np.empty(_RUN, np.int32), np.empty(_RUN, np.float32), np.empty(4 * _RUN, np.float32)
    is_spline, area, flat = len(taps_z) > 0, displacement.shape[2], displacement.reshape(-1)
    sheet, moves = np.empty(3 * area if is_spline else 0, np.float32), np.empty(3 * _RUN, np.float32)
    volume = displacement.shape[1] * area
    for z in range(start, stop):
        if is_spline:
            for axis in range(3):
                _mix(flat, axis * volume, area, taps_z[z], weights_z[z], sheet[axis * area : (axis + 1) * area])
        for first in range(0, warped.shape[1], _RUN):
            size = min(_RUN, warped.shape[1] - first)
            if is_spline:
                _along_y(sheet, width, taps_y, weights_y, first, size, moves)
            u, apart = (moves, _RUN) if is_spline else (flat[z * area + first :], volume)
            v, w = u[apart:], u[2 * apart :]
            for axis in range(3):
                row, base = position[axis, :size], in_plane[axis, first:]
                _combine(to_index[axis], u, v, w, np.float32(z) * per_slice[axis], row)
                for n in range(size):
                    row[n] += base[n]
            _fetch(values, shape, strides, position, offset, inside, corners, 5)
            _blend(corners, position, inside, fills, fill, blended)
            out = warped[z, first:]
            for n in range(size):
                out[n] = blended[3 * _RUN + n]
            for axis in range(3 if gradient.size else 0):
                out = gradient[axis, z, first : first + size]
                _combine(by_displacement[axis], blended, blended[_RUN:], blended[2 * _RUN :], np.float32(0), out)
