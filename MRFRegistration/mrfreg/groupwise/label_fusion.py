"""Multi-atlas label fusion: each example votes where, and as far as, it looks like the new scan (Coupé et al. 2011)."""

import itertools

import numpy as np

from mrfreg.image.box_filter import box_mean
from mrfreg.image.scan import Scan
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs

_CANDIDATES = 6
"""A voxel keeps count of so many labels. A further one displaces the weakest, if its first vote is larger."""
_PATCH, _SHADING, _NOISE = 2, 5, 0.03
_SHARPNESS = 4
"""A vote is the patch's mean squared difference to minus this power."""


class Votes:
    def __init__(self, scan: Scan) -> None:
        self._non_singleton_axes, spacing_mm = scan.grid.non_singleton_axes, scan.grid.spacing_mm
        self._voxels = self._non_singleton_axes * spacing_mm[self._non_singleton_axes].min() / spacing_mm
        self._scan = self._levelled(scan.values)
        self._labels = np.zeros((scan.values.size, _CANDIDATES), np.uint16)
        self._votes = np.zeros((scan.values.size, _CANDIDATES), np.float32)

    def add(self, values: Array, labels: Array) -> None:
        """An example on the scan's grid, NaN where it has no data. Each voxel also hears from its neighbours there."""
        reach, is_missing = np.rint(self._voxels).astype(int), np.isnan(values)
        if is_missing.all():
            return
        levelled = self._levelled(np.where(is_missing, np.nanmean(values), values))
        padded = [
            np.pad(array, np.c_[reach, reach], "edge") for array in (levelled, labels.astype(np.uint16), is_missing)
        ]
        for shift in itertools.product(*(range(2 * n + 1) for n in reach)):
            box = tuple(map(slice, shift, np.add(shift, values.shape)))
            near, theirs, absent = (np.ascontiguousarray(array[box]) for array in padded)
            distance = box_mean((near - self._scan) ** 2, np.rint(_PATCH * self._voxels))
            flat = (array.reshape(-1) for array in (distance, theirs, absent))
            run_slabs(_vote, distance.size, *flat, self._labels, self._votes, least=4096)

    def winners(self) -> Array:
        return np.take_along_axis(self._labels, self._votes.argmax(1)[:, None], 1).reshape(self._scan.shape)

    def _levelled(self, values: Array) -> Array:
        """With the local mean and spread taken out, so that gain and shading do not count."""
        radii = np.rint(_SHADING * self._voxels)
        apart = values - box_mean(values, radii)
        return np.asarray(apart / np.sqrt(box_mean(apart * apart, radii) + np.float32(_NOISE**2)))


@kernel
def _vote(start: int, stop: int, distance: Array, theirs: Array, absent: Array, labels: Array, votes: Array) -> None:
    for voxel in range(start, stop):
        vote, slot = 0.0 if absent[voxel] else (distance[voxel] + 0.01) ** -_SHARPNESS, 0
        for other in range(_CANDIDATES):
            if labels[voxel, other] == theirs[voxel]:
                slot, vote = other, vote + votes[voxel, other]
                break
            if votes[voxel, other] < votes[voxel, slot]:
                slot = other
        if vote > votes[voxel, slot]:
            labels[voxel, slot], votes[voxel, slot] = theirs[voxel], vote
