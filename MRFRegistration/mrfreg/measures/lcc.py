"""Correlation in a small window around every voxel: for one modality, whatever its shading."""

import itertools
from functools import cached_property

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.box import box_mean
from mrfreg.jit import kernel
from mrfreg.measures._cells import SQUARED, Cells
from mrfreg.measures._measure import Measure, mean_of_present
from mrfreg.parallel import run_slabs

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
        terms, means, derivative = self._scratch[:3], self._scratch[3:6], self._scratch[0]
        mean, variance = self._fixed_moments
        costs = np.empty(len(warped))
        fixed, moving, weight, mean, variance, result = (
            array.reshape(len(warped), -1) for array in (self.fixed, warped, self.weight, mean, variance, derivative)
        )
        flat_terms, flat_means = (array.reshape(3, len(warped), -1) for array in (terms, means))
        run_slabs(_products, len(warped), fixed, moving, flat_terms)
        box_mean(terms, self.radii, means)
        floor = np.float32(self.noise**2)
        run_slabs(_window_terms, len(warped), mean, variance, flat_means, weight, floor, flat_terms, costs)
        box_mean(terms, self.radii, means)
        run_slabs(_derivative, len(warped), fixed, moving, flat_means, result)
        return float(costs.sum()), derivative

    def _moments(self, values: Array) -> tuple[Array, Array]:
        mean = box_mean(values, self.radii)
        return mean, np.maximum(box_mean(values * values, self.radii) - mean * mean, 0) + self.noise**2

    def _standardised(self, values: Array) -> Array:
        mean, square = box_mean(values, self.radii), box_mean(values * values, self.radii)
        flat = (array.reshape(len(values), -1) for array in (values, mean, square))
        run_slabs(_standardise, len(values), *flat, np.float32(self.noise**2))
        return mean

    @cached_property
    def _fixed_moments(self) -> tuple[Array, Array]:
        return self._moments(self.fixed)

    @cached_property
    def _standardised_fixed(self) -> Array:
        return self._standardised(self.fixed)

    @cached_property
    def _scratch(self) -> Array:
        return np.empty((6, *self.fixed.shape), np.float32)


@kernel
def _standardise(start: int, stop: int, values: Array, mean: Array, square: Array, floor: np.float32) -> None:
    """Writes the result over `mean`."""
    for z in range(start, stop):
        for n in range(values.shape[1]):
            variance = max(square[z, n] - mean[z, n] * mean[z, n], np.float32(0)) + floor
            mean[z, n] = (values[z, n] - mean[z, n]) / np.sqrt(variance)


@kernel
def _products(start: int, stop: int, fixed: Array, moving: Array, terms: Array) -> None:
    for z in range(start, stop):
        for n in range(fixed.shape[1]):
            value = moving[z, n]
            terms[0, z, n], terms[1, z, n], terms[2, z, n] = value, value * value, value * fixed[z, n]


@kernel
def _window_terms(
    start: int, stop: int, fixed_mean: Array, fixed_variance: Array, means: Array, weight: Array, floor: np.float32,
    terms: Array, costs: Array,
) -> None:  # fmt: skip
    """A window's correlation changes with its voxel q at the rate a · fixed(q) - b · moving(q) - c. Stores a, b, c."""
    for z in range(start, stop):
        cost = np.float32(0)
        for n in range(weight.shape[1]):
            mean = means[0, z, n]
            variance = max(means[1, z, n] - mean * mean, np.float32(0)) + floor
            covariance = means[2, z, n] - fixed_mean[z, n] * mean
            a = weight[z, n] / np.sqrt(fixed_variance[z, n] * variance)
            b = a * covariance / variance
            terms[0, z, n], terms[1, z, n], terms[2, z, n] = a, b, a * fixed_mean[z, n] - b * mean
            cost += weight[z, n] - a * covariance
        costs[z] = cost


@kernel
def _derivative(start: int, stop: int, fixed: Array, moving: Array, means: Array, result: Array) -> None:
    for z in range(start, stop):
        for n in range(fixed.shape[1]):
            result[z, n] = means[1, z, n] * moving[z, n] + means[2, z, n] - means[0, z, n] * fixed[z, n]


MEASURE = LocalCorrelation
