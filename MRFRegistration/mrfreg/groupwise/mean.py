"""The mean of a group's scans, and how well each agrees with the rest."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mrfreg.image.grid import Grid
from mrfreg.image.intensity import CEILING, RANGE_PERCENTILES
from mrfreg.image.scan import Scan
from mrfreg.measures.ecc import MEASURE as EntropyCorrelation
from mrfreg.runtime.arrays import Array

_BINS, _SAMPLES = 24, 50_000


@dataclass(frozen=True, eq=False)
class Mean:
    """Weighted sums over the scans, at each voxel of `grid`."""

    grid: Grid
    weight: Array
    total: Array
    squares: Array

    @staticmethod
    def of(grid: Grid, parts: Iterable[tuple[Array, Array]]) -> "Mean":
        """From each scan's values and weights."""
        sums = np.zeros((3, *grid.shape), np.float32)
        for values, weight in parts:
            for power in sums:
                power += weight
                weight = weight * values
        return Mean(grid, *sums)

    @property
    def values(self) -> Array:
        return np.asarray(self.total / np.maximum(self.weight, np.float32(1e-12)))

    @property
    def variance(self) -> Array:
        return np.asarray(np.maximum(self.squares / np.maximum(self.weight, np.float32(1e-12)) - self.values**2, 0))

    def without(self, values: Array, weight: Array) -> "Mean":
        return Mean(self.grid, self.weight - weight, self.total - weight * values, self.squares - weight * values**2)

    def scan(self, least_weight: float = 0.0) -> Scan:
        """Ready to register to. It has data where the scans' weights add up to more than `least_weight`."""
        present, values = self.weight > least_weight, self.values
        low, high = np.percentile(values[present], RANGE_PERCENTILES) if present.any() else (0, 0)
        low, high = (low, high) if high > low else (values.min(), values.max() + 1e-6)
        values = np.clip((values - np.float32(low)) / np.float32(high - low), 0, CEILING) * present
        return Scan(self.grid, values, None if present.all() else present)


def in_contrast_of(template: Scan, values: Array, weight: Array) -> Array:
    """Each intensity replaced by the template's usual one there. Opposite contrasts would cancel in a plain mean."""
    used = weight > 0 if template.present is None else (weight > 0) & template.present
    in_scan, in_template = values[used], template.values[used]
    if not in_scan.size or in_scan.max() == in_scan.min():
        return values
    bins = np.minimum((in_scan * (_BINS / CEILING)).astype(int), _BINS - 1)
    counts, centres, means = (
        np.convolve(np.bincount(bins, w, _BINS), (1, 4, 1), "same") for w in (None, in_scan, in_template)
    )
    seen = counts > 0
    mapped = np.interp(values, centres[seen] / counts[seen], means[seen] / counts[seen]).astype(np.float32)
    return standardised(mapped, template.values, used)


def standardised(values: Array, model: Array, used: Array) -> Array:
    """With the mean and spread that `model` has over the `used` voxels."""
    if not used.any():
        return values
    in_scan, in_model = values[used], model[used]
    return np.asarray((values - in_scan.mean()) * (in_model.std() / max(float(in_scan.std()), 1e-6)) + in_model.mean())


def agreement(template: Scan, values: Array, weight: Array) -> float:
    """The entropy correlation, from 0 for unrelated scans to 1. A small overlap counts less."""
    present = np.ones(values.shape, bool) if template.present is None else template.present
    used = np.flatnonzero(present & (weight > 0))
    if len(used) < 50:
        return 0.0
    some = used[:: 1 + len(used) // _SAMPLES]
    in_template, in_scan = template.values.ravel()[some], values.ravel()[some]
    shuffled = np.random.default_rng(0).permutation(in_scan)
    cost, chance = EntropyCorrelation.pose_costs(in_template, np.stack([in_scan, shuffled]))
    return float(max(chance - cost, 0) * min(4 * len(used) / present.sum(), 1))
