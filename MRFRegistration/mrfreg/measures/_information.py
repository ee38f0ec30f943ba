"""Joint histograms and entropies (thesis eq. 3.6), shared by the information measures."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from mrfreg.image.intensity import CEILING
from mrfreg.image.separable import gaussian_matrix
from mrfreg.measures._cells import Cells
from mrfreg.measures._measure import Measure
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel, nan_kernel
from mrfreg.runtime.parallel import run_slabs

BINS = 48
_TOP = CEILING + 0.0001
_REGION_BINS = 12
_PARTS = 16
_FRACTION_BITS, _COUNT_BIT = 16, 40
_ONE = np.float32(1 << _FRACTION_BITS)
_RUN = 1024
_NODE_SCALE = 0.25
PARZEN = gaussian_matrix(np.arange(BINS), BINS, 0.8)


def binned(values: Array, bins: int) -> Array:
    return (values * np.float32((bins - 1) / _TOP) + np.float32(0.5)).astype(np.uint8)


def pose_histograms(fixed: Array, moving: Array) -> Array:
    """Counts (poses, fixed bin, moving bin). A moving sample is shared between two bins, or left out if NaN."""
    bins = int(np.clip(np.sqrt(len(fixed)) / 3, 8, BINS))
    counts = np.empty((len(moving), bins, bins), np.float32)
    _count(0, len(moving), binned(fixed, bins) * np.uint16(bins), moving.reshape(-1), counts)
    return counts


def entropies(counts: Array) -> tuple[Array, Array, Array]:
    """The fixed, moving and joint entropy of each histogram."""
    joint = counts / np.maximum(np.einsum("...ij->...", counts), 1e-6)[..., None, None]
    parts = np.einsum("...ij->...i", joint), np.einsum("...ij->...j", joint), joint.reshape(*joint.shape[:-2], -1)
    fixed, moving, both = (
        -np.einsum("...i,...i", part, np.log(part + np.float32(1e-12))).astype(float) for part in parts
    )
    return fixed, moving, both


class InformationMeasure(Measure):
    """A cost made of the three entropies: over the overlap, or in a labelling over each control point's cells."""

    is_binned = True

    @staticmethod
    @abstractmethod
    def cost(fixed: Array, moving: Array, joint: Array) -> Array: ...

    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        return cls.cost(*entropies(pose_histograms(fixed, moving)))

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        nodes = np.array(self.fixed.shape) // cells.size + self.non_singleton_axes
        region_entropies, share = (
            np.zeros((3, *nodes, len(cells.shifts)), np.float32),
            np.zeros((*nodes, 1), np.float32),
        )
        window = int(cells.window(self.fixed.shape).prod())
        n_log_n = (np.arange(window + 1) * np.log(np.maximum(np.arange(window + 1), 1))).astype(np.float32)
        images = binned(self.fixed, _REGION_BINS), binned(padded, _REGION_BINS), self.weight
        offsets = (cells.shifts + cells.margin) @ (np.array(padded.strides) // padded.itemsize)
        run_slabs(_regional_entropies, share.size, *images, cells.size, offsets, n_log_n, region_entropies, share)
        return np.asarray(_NODE_SCALE * share * self.cost(*region_entropies), np.float32)

    def slope(self, warped: Array) -> tuple[float, Array]:
        derivative = np.zeros_like(warped)
        return self.add_slope(warped, 1.0, derivative), derivative

    def add_slope(self, warped: Array, share: float, derivative: Array) -> float:
        joint, count = self.smooth_joint(warped)
        fixed, moving, both = entropies(joint)
        cost, nudge = self.cost(fixed, moving, both), 1e-5
        by_moving = (self.cost(fixed, moving + nudge, both) - cost) / nudge
        by_joint = (self.cost(fixed, moving, both + nudge) - cost) / nudge
        by_count = -PARZEN @ (by_joint * np.log(joint) + by_moving * np.log(joint.sum(0))) @ PARZEN.T
        rate = (BINS - 1) / _TOP
        slopes = np.pad(np.diff(by_count) * (rate * share), (0, 1)).astype(np.float32).ravel()
        arrays = (array.reshape(-1) for array in (self._rows, warped, self.weight, derivative))
        run_slabs(_look_up, warped.size, slopes, np.float32(rate), *arrays, least=4096)
        return float(share * count * cost)

    def smooth_joint(self, warped: Array) -> tuple[Array, float]:
        """The Parzen estimate of the joint distribution, and the number of voxels behind it."""
        parts = np.empty((_PARTS, BINS, BINS), np.float32)
        run_slabs(_count, _PARTS, self._rows.reshape(-1), warped.reshape(-1), parts)
        counts = parts.sum(0, dtype=float)
        joint = PARZEN.T @ counts @ PARZEN + 0.01
        return joint / joint.sum(), float(counts.sum())

    @cached_property
    def _fixed_bins(self) -> Array:
        return binned(self.fixed, BINS)

    @cached_property
    def _rows(self) -> Array:
        """Where each voxel's row of the flat histogram starts. Those that do not count share a spare row."""
        return np.where(self.weight > 0, self._fixed_bins, np.uint16(BINS)) * np.uint16(BINS)


@nan_kernel
def _count(start: int, stop: int, rows: Array, moving: Array, counts: Array) -> None:
    """A histogram for each equal part of `moving`. `rows` are for all of it, or serve every part again.

    Finding the bins vectorises, and only the adding does not. So a sample is one addition: the upper bits of a word
    count the samples of a bin, and the lower ones sum the fractions that belong to the next.
    """
    bins, flat = counts.shape[1], counts.reshape(-1)
    rate, spare, words = np.float32((bins - 1) / _TOP), np.int32(bins * bins), np.empty((bins + 1) * bins, np.int64)
    places, fractions = np.empty(_RUN, np.uint32), np.empty(_RUN, np.uint32)
    for part in range(start, stop):
        for n in range(len(words)):
            words[n] = 0
        last = len(moving) * (part + 1) // len(counts)
        for first in range(len(moving) * part // len(counts), last, _RUN):
            size, values, own = min(_RUN, last - first), moving[first:], rows[first % len(rows) :]
            for n in range(size):
                value, row = values[n], np.int32(own[n])
                position = np.int32((value if value > 0 else np.float32(0)) * rate * _ONE + np.float32(0.5))
                place = np.int32(row + np.int32(position >> _FRACTION_BITS))
                places[n] = place if value > np.float32(-1) else spare
                fractions[n] = position & ((1 << _FRACTION_BITS) - 1)
            for n in range(size):
                words[places[n]] += (1 << _COUNT_BIT) + fractions[n]
        out, carried = flat[part * spare :], 0.0
        for n in range(spare):
            passed_on = (words[n] & ((1 << _COUNT_BIT) - 1)) / _ONE
            out[n], carried = (words[n] >> _COUNT_BIT) - passed_on + carried, passed_on


@kernel
def _look_up(
    start: int, stop: int, slopes: Array, rate: np.float32, rows: Array, moving: Array, weight: Array, out: Array
) -> None:
    own, values, weights, sums = rows[start:stop], moving[start:stop], weight[start:stop], out[start:stop]
    for n in range(len(own)):
        sums[n] += weights[n] * slopes[np.uint32(own[n] + np.int32(max(values[n], np.float32(0)) * rate))]


@helper
def _entropy(counts: Array, total: int, n_log_n: Array) -> float:
    result = n_log_n[total]
    for count in counts:
        result -= n_log_n[count]
    return result / total  # type: ignore[no-any-return]


@kernel
def _regional_entropies(
    start: int, stop: int, fixed: Array, padded: Array, weight: Array, size: Array, offsets: Array, n_log_n: Array,
    region_entropies: Array, share: Array,
) -> None:  # fmt: skip
    window, bins, moving = len(n_log_n) - 1, _REGION_BINS, padded.reshape(-1)
    rows, places = np.empty(window, np.uint64), np.empty(window, np.int64)
    counts = np.empty((bins + 2) * bins, np.uint32)  # the joint histogram, then the two marginals
    for node in range(start, stop):
        i, rest = divmod(node, share.shape[1] * share.shape[2])
        j, k = divmod(rest, share.shape[2])
        total = 0
        for z in range(max(i - 1, 0) * size[0], min((i + 1) * size[0], fixed.shape[0])):
            for y in range(max(j - 1, 0) * size[1], min((j + 1) * size[1], fixed.shape[1])):
                for x in range(max(k - 1, 0) * size[2], min((k + 1) * size[2], fixed.shape[2])):
                    if weight[z, y, x] > 0:
                        rows[total], places[total] = fixed[z, y, x], (z * padded.shape[1] + y) * padded.shape[2] + x
                        total += 1
        share[i, j, k, 0] = total / window
        for label in range(len(offsets) if total else 0):
            for n in range(len(counts)):
                counts[n] = 0
            for n in range(total):
                counts[rows[n] * np.uint64(bins) + moving[np.uint64(places[n] + offsets[label])]] += 1
            for row in range(bins):
                for column in range(bins):
                    counts[bins * bins + row] += counts[row * bins + column]
                    counts[bins * bins + bins + column] += counts[row * bins + column]
            region_entropies[0, i, j, k, label] = _entropy(counts[bins * bins : bins * bins + bins], total, n_log_n)
            region_entropies[1, i, j, k, label] = _entropy(counts[bins * bins + bins :], total, n_log_n)
            region_entropies[2, i, j, k, label] = _entropy(counts[: bins * bins], total, n_log_n)
