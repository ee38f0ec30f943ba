"""Correlation in a small window around every voxel: for one modality, whatever its shading."""

import itertools
from functools import cached_property

import numpy as np

from mrfreg.image.box_filter import box_mean
from mrfreg.measures._cells import SQUARED, Cells
from mrfreg.measures._measure import Measure, mean_of_present
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel
from mrfreg.runtime.parallel import run_slabs
from mrfreg.runtime.scratch import Scratch

_NODE_SCALE = np.float32(0.125)


class LocalCorrelation(Measure):
    stencil = 1.5 * np.array([p for p in itertools.product((-1, 0, 1), repeat=3) if sum(np.abs(p)) in (0, 2)])

    @classmethod
    def pose_costs(cls, fixed: Array, moving: Array) -> Array:
        a, b = fixed.reshape(-1, len(cls.stencil)), moving.reshape(len(moving), -1, len(cls.stencil))
        a, b = a - a.mean(-1, keepdims=True), b - b.mean(-1, keepdims=True)
        floor = np.float32(len(cls.stencil) * 1e-4)
        spreads = (np.einsum("nk,nk->n", a, a) + floor) * (np.einsum("pnk,pnk->pn", b, b) + floor)
        return mean_of_present(1 - np.einsum("nk,pnk->pn", a, b) / np.sqrt(spreads))

    def node_costs(self, padded: Array, cells: Cells) -> Array:
        """Half the squared difference of two standardised images is one less their correlation."""
        return _NODE_SCALE * cells.means(self._standardised_fixed, self._standardised(padded), self.weight, SQUARED)

    def slope(self, warped: Array) -> tuple[float, Array]:
        costs, floor = np.empty(len(warped)), np.float32(self.noise**2)
        arguments = self.fixed, warped, *self._fixed_moments, self.weight, self.radii, floor, self._derivative, costs

        def work(start: int, stop: int) -> None:
            with self._scratch.borrowed() as (ring, plane):
                _slopes(start, stop, *arguments, ring, plane)

        run_slabs(work, len(warped), per_thread=1)
        return float(costs.sum()), self._derivative

    def mean_correlation(self, warped: Array) -> float:
        """From -1 to 1. Two flat regions count as unrelated here, although the cost has nothing against them."""
        (fixed_mean, fixed_variance), (moving_mean, moving_variance) = self._fixed_moments, self._moments(warped)
        correlation = (box_mean(self.fixed * warped, self.radii) - fixed_mean * moving_mean) / np.sqrt(
            fixed_variance * moving_variance
        )
        return float((self.weight * correlation).sum(dtype=float) / max(self.weight.sum(), 1))

    def _moments(self, values: Array, standardises: bool = False) -> tuple[Array, Array]:
        mean, square = box_mean(values, self.radii), box_mean(values * values, self.radii)
        flat = (array.reshape(len(values), -1) for array in (values, mean, square))
        run_slabs(_spread, len(values), *flat, np.float32(self.noise**2), standardises)
        return mean, square

    def _standardised(self, values: Array) -> Array:
        return self._moments(values, standardises=True)[0]

    @cached_property
    def _fixed_moments(self) -> tuple[Array, Array]:
        return self._moments(self.fixed)

    @cached_property
    def _standardised_fixed(self) -> Array:
        return self._standardised(self.fixed)

    @cached_property
    def _scratch(self) -> Scratch:
        plane = self.fixed.shape[1], 3 * (self.fixed.shape[2] + 2 * self.radii[2])
        return Scratch((2 * self.radii[0] + 1, *plane), plane)

    @cached_property
    def _derivative(self) -> Array:
        return np.empty(self.fixed.shape, np.float32)


@kernel
def _spread(
    start: int, stop: int, values: Array, mean: Array, square: Array, floor: np.float32, standardises: bool
) -> None:
    """Writes the variance over `square`, and if it `standardises`, the standardised values over `mean`."""
    for z in range(start, stop):
        for n in range(values.shape[1]):
            square[z, n] = max(square[z, n] - mean[z, n] * mean[z, n], np.float32(0)) + floor
        for n in range(values.shape[1] if standardises else 0):
            mean[z, n] = (values[z, n] - mean[z, n]) / np.sqrt(square[z, n])


@helper
def _add(total: Array, more: Array, keeps: bool) -> None:
    for n in range(len(total)):
        total[n] = total[n] + more[n] if keeps else more[n]


@helper
def _window_row(plane: Array, y: int, radii: Array, width: int, column: Array, out: Array) -> None:
    """Row y of a plane summed over the window's rows and columns, for y = 0, 1, 2 and so on.

    A row holds three channels end to end, each with room for a border. `column` carries the sum over rows along.
    """
    last, ry, rx = len(plane) - 1, radii[1], radii[2]
    for tap in range(2 * ry + 1 if y == 0 else 0):
        _add(column, plane[min(max(tap - ry, 0), last)], tap > 0)
    entering, leaving = plane[min(y + ry, last)], plane[max(y - ry - 1, 0)]
    for n in range(len(column) if y else 0):
        column[n] += entering[n] - leaving[n]
    for first in range(rx, len(column), width + 2 * rx):
        for gap in range(rx):
            column[first - 1 - gap], column[first + width + gap] = column[first], column[first + width - 1]
    for step in range(max(rx, 1)):
        centre, before, after, share = column[rx:], column[step:], column[2 * rx - step :], np.float32(rx > 0)
        for n in range(len(column) - 2 * rx):
            out[n] = (out[n] if step else centre[n]) + share * (before[n] + after[n])


@kernel
def _slopes(
    start: int, stop: int, fixed: Array, moving: Array, fixed_mean: Array, fixed_variance: Array, weight: Array,
    radii: Array, floor: np.float32, derivative: Array, costs: Array, ring: Array, plane: Array,
) -> None:  # fmt: skip
    """A window's correlation changes with its voxel q at the rate a · fixed(q) - b · moving(q) - c.

    The noise `floor` is added to the covariance as well as to the variances, so that the cost is least where the
    images are equal. Otherwise it would pay to stretch faint detail to gain contrast.

    The a, b and c of the planes around the one in hand are kept in a ring, so its neighbour needs only one more.
    """
    (depth, height, width), rz, rx = fixed.shape, radii[0], radii[2]
    stride, taps, share = width + 2 * rx, 2 * rz + 1, np.float32(1 / ((2 * rz + 1) * (2 * radii[1] + 1) * (2 * rx + 1)))
    column, sums = np.empty(3 * stride, np.float32), np.empty(3 * stride, np.float32)
    first, second, third = sums, sums[stride:], sums[2 * stride :]
    held = np.empty(taps, np.int64)
    for tap in range(taps):
        held[tap] = -1
    for done in range(start, stop):
        for z in range(max(done - rz, 0), min(done + rz + 1, depth)):
            if held[z % taps] == z:
                continue
            held[z % taps], cost = z, np.float32(0)
            for y in range(height):
                values, squares, products = plane[y, rx:], plane[y, rx + stride :], plane[y, rx + 2 * stride :]
                for tap in range(taps):
                    near = min(max(z + tap - rz, 0), depth - 1)
                    here, there, kept = fixed[near, y], moving[near, y], np.float32(tap > 0)
                    for x in range(width):
                        values[x] = kept * values[x] + there[x]
                        squares[x] = kept * squares[x] + there[x] * there[x]
                        products[x] = kept * products[x] + there[x] * here[x]
            for y in range(height):
                _window_row(plane, y, radii, width, column, sums)
                terms, used = ring[z % taps, y], weight[z, y]
                own_mean, own_variance = fixed_mean[z, y], fixed_variance[z, y]
                for x in range(width):
                    mean = share * first[x]
                    variance = max(share * second[x] - mean * mean, np.float32(0)) + floor
                    covariance = share * third[x] - own_mean[x] * mean + floor
                    a = used[x] / np.sqrt(own_variance[x] * variance)
                    b = a * covariance / variance
                    first[x], second[x], third[x] = a, b, a * own_mean[x] - b * mean
                    cost += used[x] - a * covariance
                _add(terms[rx : len(terms) - rx], sums, False)
            costs[z] = cost  # another thread may write the same value
        for y in range(height):
            for tap in range(taps):
                _add(plane[y], ring[min(max(done + tap - rz, 0), depth - 1) % taps, y], tap > 0)
        for y in range(height):
            _window_row(plane, y, radii, width, column, sums)
            here, there, out = fixed[done, y], moving[done, y], derivative[done, y]
            for x in range(width):
                out[x] = share * (second[x] * there[x] + third[x] - first[x] * here[x])


MEASURE = LocalCorrelation
