"""Tissue with no counterpart in the other scan: gas, a cavity, a lesion that has grown, the streaks around metal.

It is found only between scans of one kind. It then pulls on nothing, and moves stiffly with its surroundings.
This module finds it by the mismatch that it leaves, and `lumps` by the squeezing that hides a mismatch.
`benchmark survey` prints what is taken for changed in each pair.
"""

from dataclasses import replace

import numpy as np

from mrfreg.image import components
from mrfreg.image.box_filter import box_maximum, box_mean
from mrfreg.image.grid import Grid, Image
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array, ramp, ramps
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

_NEAR_VOXELS, _RING_VOXELS = 3, 3
"""A measure's window feels a change this far away. The ring that is looked at lies just beyond that."""
_STIFFER = 30.0

# From the first value of each pair to the second, a region goes from moved to changed.
_WELL_MATCHED = 0.55, 0.7
_RING_SHARE = 0.85, 0.95
_COMPACTNESS = 0.28, 0.38
_VOXELS = 30, 60
_LOG_DETAIL_RATIO = 0.33, 0.48
_DETAIL_VOXELS = 6


def replaced_tissue(both: Comparison) -> Image | None:
    """From 0 to 1: how surely each voxel holds something else in the other scan.

    An edge that has moved leaves sheets unexplained, and the tissue beside it matches poorly too. A change is a lump,
    and what lies all around it matches as well as anywhere.
    """
    near, changes = both.grown(both.unexplained, _NEAR_VOXELS), np.zeros(both.grid.shape, np.float32)
    usual, regions = both.mean_correlation(~near), components.numbered(near)
    voxel = float((both.grid.spacing_mm / both.voxel_mm)[both.grid.non_singleton_axes].prod())
    for number, box in enumerate(components.boxes(regions, both.radii(_RING_VOXELS)), 1):
        inside = regions[box] == number
        if (core := inside & both.unexplained[box]).sum() * voxel < _VOXELS[0] / 2:
            continue
        ring = both.mean_correlation(both.grown(inside, _RING_VOXELS) & ~near[box], box)
        if sureness := ramp(ring / max(usual, 1e-6), *_RING_SHARE) * ramp(ring, *_WELL_MATCHED):
            core |= components.pockets(~core)
            changes[box][core] += (
                sureness * ramp(_compactness(core, both.grid), *_COMPACTNESS) * ramp(core.sum() * voxel, *_VOXELS)
            )
    return Image(np.minimum(changes, 1), both.grid) if changes.any() else None


def one_sided_detail(both: Comparison, most: float) -> Image | None:
    """From 0 to `most`: how surely each place has structure in just one scan, once motion has been followed.

    Motion moves detail about, and leaves about as much of it in a wide window. Artefacts add to it.
    """
    near = both.grown(both.unexplained, _NEAR_VOXELS)
    if not near.any() or not (sureness := ramp(both.mean_correlation(~near), *_WELL_MATCHED)):
        return None
    ratios = np.log(_detail(both.fixed, both) / _detail(both.moving, both))
    changes = ramps(np.abs(ratios - np.median(ratios[both.texture > 0.5])), *_LOG_DETAIL_RATIO) * near
    return Image((most * sureness * changes).astype(np.float32), both.grid) if changes.any() else None


def holding(pair: Pair, changes: Image | None, voxel_mm: float) -> Pair:
    """The pair with no data at or near the `changes`, which run from 0 to 1, and stiff within them."""
    if changes is None:
        return pair
    grid = pair.trust.grid if pair.trust else pair.region.respaced(np.maximum(voxel_mm, pair.fixed.grid.spacing_mm))
    values = changes.values if changes.grid.matches(grid) else resample(changes, Transform(), grid).values

    def grown(voxels: int) -> Array:
        return box_maximum(values, np.ceil(voxels * voxel_mm / grid.spacing_mm - 0.4).astype(int))

    trust, stiffness = 1 - grown(_NEAR_VOXELS), _STIFFER ** grown(1)
    if pair.trust and pair.held:
        trust, stiffness = np.minimum(trust, pair.trust.values), np.maximum(stiffness, pair.held.values)
    return replace(pair, trust=Image(trust, grid), held=Image(stiffness, grid))


def _detail(values: Array, both: Comparison) -> Array:
    """About the share of the voxels around each one that lie on an edge."""
    rates = (both.voxel_mm / both.grid.spacing_mm).astype(np.float32)
    axes = np.flatnonzero(both.grid.non_singleton_axes).tolist()
    squares = np.sum([(rates[axis] * np.gradient(values, axis=axis)) ** 2 for axis in axes], 0)
    faint = np.float32(max(0.1 * float(squares[both.usable].mean()), 1e-6))
    return box_mean(squares / (squares + faint), both.radii(_DETAIL_VOXELS)) + np.float32(0.05)


def _compactness(marked: Array, grid: Grid) -> float:
    """1 for a ball, 0.4 for one stretched threefold, and near 0 for sheets."""
    wide = grid.non_singleton_axes
    points, dimension = (np.argwhere(marked) * grid.spacing_mm)[:, wide], int(wide.sum())
    radius = np.sqrt((points.var(0) + grid.spacing_mm[wide] ** 2 / 12).sum() * (dimension + 2) / dimension)
    ball = np.pi * radius**dimension * (4 / 3 if dimension == 3 else 1)
    return float(len(points) * grid.spacing_mm[wide].prod() / ball)
