"""The self-similarity context descriptor (MIND-SSC, Heinrich et al. 2013): for any two modalities.

A voxel is described by twelve patch distances, one for each two of its six neighbours that are not opposite.
With D those distances, channel c is exp(-(D_c - min D) / (mean D - min D + floor)).

The kernels go through the image plane by plane, and hold only a ring of planes, which stays in the processor's cache.
"""

import itertools
from collections.abc import Callable
from functools import cached_property

import numpy as np

from mrfreg.measures._cells import Cells
from mrfreg.measures._measure import Measure, mean_of_present
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs
from mrfreg.runtime.scratch import Scratch

_NEIGHBOURS = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
_PAIRS = np.array([(a, b) for a, b in itertools.combinations(range(6), 2) if b != a + 3])
_GAPS = np.array([(0, 1, -1), (0, 1, 1), (1, -1, 0), (1, 0, -1), (1, 0, 1), (1, 1, 0)])
# The twelve pairs lie along six diagonals, so channel c reads map c // 2 of distances at _STARTS[c] from its voxel.
_STARTS = np.array([start for gap in _GAPS for start in _NEIGHBOURS if np.abs(start + gap).sum() == 1])
_BORDER = 2
_RUN = 256
_STORED_ONE = np.float32(2**16 - 1)
_FLOOR = np.float32(2e-5)
_SLOPE_SCALE = 0.5


class SelfSimilarity(Measure):
    stencil = (_NEIGHBOURS[:, None] + 0.5 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])).reshape(-1, 3)

    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        def describe(samples: Array) -> Array:
            patches = samples.reshape(*samples.shape[:-1], -1, 6, 4)
            distances = ((patches[..., _PAIRS[:, 0], :] - patches[..., _PAIRS[:, 1], :]) ** 2).mean(-1)
            distances -= distances.min(-1, keepdims=True)
            return np.asarray(np.exp(-distances / (distances.mean(-1, keepdims=True) + _FLOOR)))

        return mean_of_present(((describe(moving) - describe(fixed)) ** 2).mean(-1))

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        costs = cells.means(self._packed_fixed, self._packed(padded), self.weight)
        costs *= np.float32(1 / 60)
        return costs

    def slope(self, warped: Array) -> tuple[float, Array]:
        """The chain rule, back from the channels through the patch distances to the voxels."""
        costs, derivative = np.empty(len(warped)), np.empty_like(warped)
        self._run(_slopes, warped, self._fixed_channels, self._padded_weight, derivative, costs)
        return float(costs.sum()), derivative

    def _run(self, work: Callable[..., None], values: Array, *arguments: Array) -> None:
        """The last planes of the border are there only so that shifted reads stay inside."""
        padded = np.pad(values, ((_BORDER, 2 * _BORDER), (_BORDER,) * 2, (_BORDER,) * 2), "edge")
        strides = np.array([area := padded[0].size, padded.shape[2], 1])
        image = padded.reshape(-1), strides * self.non_singleton_axes, _GAPS @ strides, _STARTS[:, 1:] @ strides[1:]
        scratch = self._scratches.setdefault(area, Scratch((3, 6, area), (5, 6, area), (4, area)))

        def with_rings(start: int, stop: int) -> None:
            with scratch.borrowed() as rings:
                work(start, stop, *image, *rings, *arguments)

        run_slabs(with_rings, len(values), per_thread=1)

    def _packed(self, values: Array) -> Array:
        words = np.zeros(np.add(values.shape, (0, 2 * _BORDER, 2 * _BORDER)), np.uint64)
        self._run(_describe, values, np.empty((0, 0, 0), np.uint16), words.reshape(len(values), -1))
        return np.ascontiguousarray(words[:, _BORDER:-_BORDER, _BORDER:-_BORDER])

    @cached_property
    def _packed_fixed(self) -> Array:
        return self._packed(self.fixed)

    @cached_property
    def _fixed_channels(self) -> Array:
        """For each slice and each run of voxels in it, twelve rows of a run's length, in the order of reading."""
        channels = np.empty((len(self.fixed), 1 + self._padded_weight.shape[1] // _RUN, 12 * _RUN), np.uint16)
        self._run(_describe, self.fixed, channels, np.empty((0, 0), np.uint64))
        return channels

    @cached_property
    def _padded_weight(self) -> Array:
        return np.pad(self.weight, ((0, 0), (_BORDER,) * 2, (_BORDER,) * 2)).reshape(len(self.weight), -1)

    @cached_property
    def _scratches(self) -> dict[int, Scratch]:
        return {}


@helper
def _sum_three(first: Array, second: Array, third: Array, out: Array) -> None:
    for n in range(len(out)):
        out[n] = first[n] + second[n] + third[n]


@helper
def _sum_patches(plane: Array, steps: Array, spare: Array, out: Array) -> None:
    """Over three rows and three columns. The rim of `out` is left as it was."""
    down, along, area = steps[1], steps[2], len(plane)
    _sum_three(plane, plane[down:], plane[2 * down :], spare[down : area - down])
    _sum_three(spare[down:], spare[down + along :], spare[down + 2 * along :], out[down + along : area - down - along])


@helper
def _distances(values: Array, z: int, steps: Array, gaps: Array, planes: Array, maps: Array) -> None:
    """Fills `maps` (6, area) with the patch distance along each diagonal, in plane `z` of the image."""
    squares, first = planes[0], (z + _BORDER) * planes.shape[1]
    for diagonal in range(6):
        here, below, above, gap = values[first:], values[first - steps[0] :], values[first + steps[0] :], gaps[diagonal]
        ahead, ahead_below, ahead_above = here[gap:], below[gap:], above[gap:]
        for n in range(len(squares)):
            a, b, c = below[n] - ahead_below[n], here[n] - ahead[n], above[n] - ahead_above[n]
            squares[n] = np.float32(1 / 27) * (a * a + b * b + c * c)
        _sum_patches(squares, steps, planes[1], maps[diagonal])


@helper
def _decay(exponent: np.float32) -> np.float32:
    """(1 - x / 16)^15, which times 1 - x / 16 stands in for exp(-x). Unlike exp, it vectorises."""
    base = np.float32(1) - exponent * np.float32(1 / 16)
    cube = base * base * base
    sixth = cube * cube
    return sixth * sixth * cube


@helper
def _exponents(maps: Array, z: int, starts: Array, first: int, size: int, run: Array) -> None:
    """For a run of voxels: twelve rows of exponents, and then the reciprocal of their denominator."""
    for channel in range(12):
        distances = maps[(z + _STARTS[channel, 0]) % 3, channel // 2, first + starts[channel] :]
        out = run[channel * _RUN :]
        for n in range(size):
            out[n] = distances[n]
    for n in range(_RUN):
        least = total = run[n]
        for channel in range(1, 12):
            least, total = min(least, run[channel * _RUN + n]), total + run[channel * _RUN + n]
        rate = np.float32(1) / (max(total * np.float32(1 / 12) - least, np.float32(0)) + _FLOOR)
        for channel in range(12):
            run[channel * _RUN + n] = (run[channel * _RUN + n] - least) * rate
        run[12 * _RUN + n] = rate


@kernel
def _describe(
    start: int, stop: int, values: Array, steps: Array, gaps: Array, starts: Array, maps: Array, _: Array,
    planes: Array, channels: Array, words: Array,
) -> None:  # fmt: skip
    """Fills whichever of `channels` and `words` is not empty.

    A word has five bits a channel, filled like a thermometer, so that differing bits count the absolute difference.
    """
    area, rim, run = maps.shape[2], gaps[1], np.zeros(13 * _RUN, np.float32)
    for z in range(start - 2, stop):
        _distances(values, z + 1, steps, gaps, planes, maps[(z + 1) % 3])
        for first in range(rim, area - rim if z >= start else 0, _RUN):
            size = min(_RUN, area - rim - first)
            _exponents(maps, z, starts, first, size, run)
            for n in range(12 * _RUN):
                run[n] = _decay(run[n]) * (np.float32(1) - run[n] * np.float32(1 / 16))
            if channels.size:
                stored = channels[z, (first - rim) // _RUN]
                for n in range(12 * _RUN):
                    stored[n] = np.int32(run[n] * _STORED_ONE + np.float32(0.5))
            for channel in range(12 if words.size else 0):
                levels, out = run[channel * _RUN :], words[z, first:]
                for n in range(size):
                    height = np.uint64(np.int32(min(levels[n] * np.float32(6), np.float32(5))))
                    out[n] |= ((np.uint64(1) << height) - np.uint64(1)) << np.uint64(5 * channel)


@helper
def _add_run_slopes(
    z: int, first: int, size: int, starts: Array, fixed: Array, weight: Array, run: Array, by_maps: Array
) -> np.float32:
    """Returns the cost of a run whose exponents are known, and adds its derivative by the distances to `by_maps`."""
    cost, zero = np.float32(0), np.float32(0)
    rate, direct = run[12 * _RUN :], run[13 * _RUN :]
    for channel in range(12):
        exponents, target, out = run[channel * _RUN :], fixed[channel * _RUN :], direct[channel * _RUN :]
        for n in range(size):
            exponent, share = exponents[n], weight[n]
            decay = _decay(exponent)
            miss = decay * (np.float32(1) - exponent * np.float32(1 / 16)) - np.float32(target[n]) / _STORED_ONE
            cost += share * miss * miss
            out[n] = np.float32(-2 * _SLOPE_SCALE) * share * miss * decay * rate[n]
    for n in range(_RUN):
        of_mean = of_all = zero
        for channel in range(12):
            of_mean -= run[(13 + channel) * _RUN + n] * run[channel * _RUN + n]
            of_all += run[(13 + channel) * _RUN + n]
        of_least = -of_mean - of_all
        for channel in range(12):
            mine = of_least if run[channel * _RUN + n] == 0 else zero
            run[(13 + channel) * _RUN + n] += of_mean * np.float32(1 / 12) + mine
            of_least -= mine
    for channel in range(12):
        slopes = direct[channel * _RUN :]
        out = by_maps[(z + _STARTS[channel, 0]) % 5, channel // 2, first + starts[channel] :]
        for n in range(size):
            out[n] += slopes[n]
    return cost


@helper
def _add_plane_slopes(values: Array, z: int, steps: Array, gaps: Array, by_maps: Array, planes: Array) -> None:
    """From the derivative by the distances around plane `z`, adds to that by the voxels of it and of the next."""
    area, reach, pulls = planes.shape[1], int(steps[0] > 0), planes[0]
    here, sums = values[(z + _BORDER) * area :], planes.reshape(-1)[2 * area :]
    for diagonal in range(6):
        below, above = by_maps[(z - reach) % 5, diagonal], by_maps[(z + reach) % 5, diagonal]
        _sum_three(below, by_maps[z % 5, diagonal], above, pulls)
        _sum_patches(pulls, steps, planes[1], pulls)
        ahead, out = here[gaps[diagonal] :], sums[gaps[diagonal] :]
        for n in range(area):
            pulls[n] *= np.float32(2 / 27) * (here[n] - ahead[n])
            sums[n] += pulls[n]
        for n in range(min(area, len(out))):
            out[n] -= pulls[n]


@kernel
def _slopes(
    start: int, stop: int, values: Array, steps: Array, gaps: Array, starts: Array, maps: Array, by_maps: Array,
    planes: Array, fixed: Array, weight: Array, derivative: Array, costs: Array,
) -> None:  # fmt: skip
    """While plane z is described, the derivative of plane z - 2 is finished."""
    (depth, height, width), area, rim = derivative.shape, maps.shape[2], gaps[1]
    run, cleared, sums = np.zeros(25 * _RUN, np.float32), by_maps.reshape(5, -1), planes.reshape(-1)[2 * area :]
    for z in range(start - 5, stop + 2):
        if -1 <= z + 1 <= depth:
            _distances(values, z + 1, steps, gaps, planes, maps[(z + 1) % 3])
        newest, cost = cleared[(z + 1) % 5], np.float32(0)
        for n in range(len(newest)):
            newest[n] = 0
        for first in range(rim, area - rim if max(start - 3, 0) <= z < depth else 0, _RUN):
            size = min(_RUN, area - rim - first)
            _exponents(maps, z, starts, first, size, run)
            cost += _add_run_slopes(
                z, first, size, starts, fixed[z, (first - rim) // _RUN], weight[z, first:], run, by_maps
            )
        if start <= z < stop:
            costs[z] = _SLOPE_SCALE * cost
        if z > start:
            _add_plane_slopes(values, z - 2, steps, gaps, by_maps, planes)
        for y in range(height if z - 2 >= start else 0):
            row, out = sums[(y + _BORDER) * (width + 2 * _BORDER) + _BORDER :], derivative[z - 2, y]
            for x in range(width):
                out[x] = row[x]
        for n in range(area):
            planes[2, n], planes[3, n] = planes[3, n], 0


MEASURE = SelfSimilarity
