"""The self-similarity context descriptor (MIND-SSC, Heinrich et al. 2013): for any two modalities.

A voxel is described by twelve patch distances, one for each two of its six neighbours that are not opposite.
With D those distances, channel c is exp(-(D_c - min D) / (mean D - min D + floor)).
"""

import itertools
from functools import cached_property

import numpy as np

from mrfreg.image.box_filter import box_mean
from mrfreg.measures._cells import Cells
from mrfreg.measures._measure import Measure, mean_of_present
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs

_NEIGHBOURS = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
_PAIRS = np.array([(a, b) for a, b in itertools.combinations(range(6), 2) if b != a + 3])
_GAPS = np.array([(0, 1, -1), (0, 1, 1), (1, -1, 0), (1, 0, -1), (1, 0, 1), (1, 1, 0)])
# The twelve pairs lie along six diagonals, so channel c reads map c // 2 of distances at _STARTS[c] from its voxel.
_STARTS = np.array([start for gap in _GAPS for start in _NEIGHBOURS if np.abs(start + gap).sum() == 1])
_BORDER = 2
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
        padded, maps = self._distance_maps(warped)
        depth, area = len(warped), padded[0].size
        costs, by_channel = np.zeros(depth), self._by_channel
        arguments = maps.reshape(6, -1), _offsets(_STARTS, padded), self._fixed_channels, self._padded_weight
        run_slabs(_channel_slopes, depth, *arguments, by_channel, costs)
        by_map = np.empty_like(maps)
        run_slabs(_gather_channels, len(padded), by_channel, _offsets(_STARTS, padded), area, by_map.reshape(6, -1))
        by_square, derivative = box_mean(by_map, self.non_singleton_axes, maps).reshape(6, -1), np.zeros_like(padded)
        squared = padded.reshape(-1), by_square, _offsets(_GAPS, padded), derivative.reshape(len(padded), -1)
        run_slabs(_gather_squares, depth, *squared)
        return float(costs.sum()), np.ascontiguousarray(derivative[(slice(_BORDER, -_BORDER),) * 3])

    def _distance_maps(self, values: Array) -> tuple[Array, Array]:
        """The image with a border, and on that grid the patch distance along each diagonal."""
        padded = np.pad(values, _BORDER, "edge")
        squares = np.empty((6, *padded.shape), np.float32)
        run_slabs(_squares, 6, padded.reshape(-1), _offsets(_GAPS, padded), squares.reshape(6, -1))
        return padded, box_mean(squares, self.non_singleton_axes)

    def channels(self, values: Array) -> Array:
        """The descriptor (slices, 12, voxels of a bordered slice)."""
        padded, maps = self._distance_maps(values)
        channels = np.empty((len(values), 12, padded[0].size), np.float32)
        run_slabs(_describe, len(values), maps.reshape(6, -1), _offsets(_STARTS, padded), channels)
        return channels

    def _packed(self, values: Array) -> Array:
        channels = self.channels(values)
        words = np.zeros((len(values), channels.shape[2]), np.uint64)
        run_slabs(_pack, len(values), channels, words)
        bordered = words.reshape(len(values), -1, values.shape[2] + 2 * _BORDER)
        return np.ascontiguousarray(bordered[:, _BORDER:-_BORDER, _BORDER:-_BORDER])

    @cached_property
    def _packed_fixed(self) -> Array:
        return self._packed(self.fixed)

    @cached_property
    def _fixed_channels(self) -> Array:
        return self.channels(self.fixed)

    @cached_property
    def _padded_weight(self) -> Array:
        return np.pad(self.weight, ((0, 0), (_BORDER,) * 2, (_BORDER,) * 2)).reshape(len(self.weight), -1)

    @cached_property
    def _by_channel(self) -> Array:
        """Two more slices at each end than the bordered grid, which stay zero, so that shifted reads stay inside."""
        return np.zeros((12, (len(self.fixed) + 4 * _BORDER) * self._padded_weight.shape[1]), np.float32)


def _offsets(steps: Array, volume: Array) -> Array:
    return np.asarray(steps @ np.array([volume[0].size, volume.shape[2], 1]))


@kernel
def _squares(start: int, stop: int, values: Array, gaps: Array, squares: Array) -> None:
    for diagonal in range(start, stop):
        ahead, square = values[gaps[diagonal] :], squares[diagonal]
        for n in range(len(ahead)):
            square[n] = (values[n] - ahead[n]) * (values[n] - ahead[n])
        for n in range(len(ahead), len(square)):
            square[n] = 0


@helper
def _decay(exponent: np.float32) -> np.float32:
    """(1 - x / 16)^15, which times 1 - x / 16 stands in for exp(-x). Unlike exp, it vectorises."""
    base = np.float32(1) - exponent * np.float32(1 / 16)
    cube = base * base * base
    sixth = cube * cube
    return sixth * sixth * cube


@helper
def _normalise(maps: Array, starts: Array, first: int, least: Array, rate: Array) -> None:
    """For the voxels from `first` on: the least distance, and the reciprocal of the descriptor's denominator."""
    for n in range(len(least)):
        least[n], rate[n] = 1e30, 0
    for channel in range(12):
        distances = maps[channel // 2, first + starts[channel] :]
        for n in range(len(least)):
            least[n], rate[n] = min(least[n], distances[n]), rate[n] + distances[n]
    for n in range(len(least)):
        rate[n] = np.float32(1) / (rate[n] * np.float32(1 / 12) - least[n] + _FLOOR)


@kernel
def _describe(start: int, stop: int, maps: Array, starts: Array, channels: Array) -> None:
    area = channels.shape[2]
    least, rate = np.empty(area, np.float32), np.empty(area, np.float32)
    for z in range(start, stop):
        first = (z + _BORDER) * area
        _normalise(maps, starts, first, least, rate)
        for channel in range(12):
            distances, out = maps[channel // 2, first + starts[channel] :], channels[z, channel]
            for n in range(area):
                exponent = (distances[n] - least[n]) * rate[n]
                out[n] = _decay(exponent) * (np.float32(1) - exponent * np.float32(1 / 16))


@kernel
def _pack(start: int, stop: int, channels: Array, words: Array) -> None:
    """Five bits a channel, filled like a thermometer, so that differing bits count the absolute difference."""
    one = np.uint64(1)
    for z in range(start, stop):
        for channel in range(12):
            values, out = channels[z, channel], words[z]
            for n in range(len(out)):
                height = np.uint64(np.int32(min(values[n] * np.float32(6), np.float32(5))))
                out[n] |= ((one << height) - one) << np.uint64(5 * channel)


@kernel
def _channel_slopes(
    start: int, stop: int, maps: Array, starts: Array, fixed: Array, weight: Array, by_channel: Array, costs: Array
) -> None:
    """The cost of each slice, and its derivative by each voxel's twelve distances."""
    area, zero = weight.shape[1], np.float32(0)
    least, rate = np.empty(area, np.float32), np.empty(area, np.float32)
    by_least, by_mean = np.empty(area, np.float32), np.empty(area, np.float32)
    for z in range(start, stop):
        first, cost, share = (z + _BORDER) * area, zero, weight[z]
        _normalise(maps, starts, first, least, rate)
        for n in range(area):
            by_least[n], by_mean[n] = 0, 0
        for channel in range(12):
            distances, target = maps[channel // 2, first + starts[channel] :], fixed[z, channel]
            out = by_channel[channel, first + _BORDER * area :]
            for n in range(area):
                exponent = (distances[n] - least[n]) * rate[n]
                decay = _decay(exponent)
                miss = decay * (np.float32(1) - exponent * np.float32(1 / 16)) - target[n]
                cost += share[n] * miss * miss
                direct = np.float32(-2 * _SLOPE_SCALE) * share[n] * miss * decay * rate[n]
                out[n] = direct
                by_mean[n] -= direct * exponent
                by_least[n] += direct * exponent - direct
        for channel in range(12):
            distances = maps[channel // 2, first + starts[channel] :]
            out = by_channel[channel, first + _BORDER * area :]
            for n in range(area):
                mine = by_least[n] if distances[n] == least[n] else zero
                out[n] += by_mean[n] * np.float32(1 / 12) + mine
                by_least[n] -= mine
        costs[z] = _SLOPE_SCALE * cost


@kernel
def _gather_channels(start: int, stop: int, by_channel: Array, starts: Array, area: int, by_map: Array) -> None:
    for diagonal in range(6):
        out, first = by_map[diagonal, start * area : stop * area], (start + _BORDER) * area
        one = by_channel[2 * diagonal, first - starts[2 * diagonal] :]
        other = by_channel[2 * diagonal + 1, first - starts[2 * diagonal + 1] :]
        for n in range(len(out)):
            out[n] = one[n] + other[n]


@kernel
def _gather_squares(start: int, stop: int, values: Array, by_square: Array, gaps: Array, derivative: Array) -> None:
    for z in range(start + _BORDER, stop + _BORDER):
        out, first = derivative[z], z * derivative.shape[1]
        for diagonal in range(6):
            gap = gaps[diagonal]
            here, ahead, behind = values[first:], values[first + gap :], values[first - gap :]
            by_here, earlier = by_square[diagonal, first:], by_square[diagonal, first - gap :]
            for n in range(len(out)):
                out[n] += np.float32(2) * (by_here[n] * (here[n] - ahead[n]) + earlier[n] * (here[n] - behind[n]))


MEASURE = SelfSimilarity
