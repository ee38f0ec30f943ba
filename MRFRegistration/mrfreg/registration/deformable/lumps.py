"""Lumps that have another size in the other scan, such as a lesion that has grown.

A soft deformation squeezes such a lump, so it leaves no mismatch to find. It leaves a peak in the change of
volume instead. There, rays find the lump's edge in each scan, whatever its contrast and whatever lies around it.
"""

from dataclasses import dataclass

import numpy as np

from mrfreg.image.box_filter import box_maximum, box_mean
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.scan import Level
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.linear.samples import read
from mrfreg.runtime.arrays import Array, ramps
from mrfreg.transforms.deformation import Deformation
from mrfreg.transforms.transform import Transform

_MOST_PEAKS, _RAYS, _RAY_VOXELS, _RECENTRINGS = 24, 32, 14, 3
"""The rays are too short for a heart's chamber or a full bladder, whose change of volume is motion."""
_SHELL_VOXELS, _LEAST_UNLIKE = 6, 0.03
"""A box of this radius takes in a lesion's outline, and so finds its middle."""

# From the first value of each pair to the second, a peak goes from motion to a lump that has changed.
_LOG_VOLUME_CHANGE, _LARGE_CHANGE = (0.2, 0.3), (0.45, 0.65)
_LOG_RADIUS_RATIO = 0.08, 0.16
_RADIUS_VOXELS = 2.0, 3.0
_ROUNDNESS = 0.72, 0.84
_UNEVENNESS = 0.22, 0.14
_LONE_CHANGE, _TIMES_OTHERS, _CALM = (0.5, 0.65), (1.25, 1.55), (0.8, 0.65)
"""Against its surroundings, a beating heart or a sliding organ doubles or halves the volume in several places."""
_CONFINED = 0.45, 0.3
"""A filling bladder changes the volume all over the rays' reach, and a lesion in only a part of it."""
_ALL_TOLD = 0.15, 0.5
"""For the product of the others, since a lump that is held only loosely is squeezed all the same."""


@dataclass(frozen=True, eq=False)
class _Lumps:
    """One entry for each place that was looked at."""

    centres: Array
    radii_mm: Array
    """Along each ray."""
    sureness: Array

    @property
    def radius_mm(self) -> Array:
        return np.asarray(np.median(self.radii_mm, 1))


def resized_lumps(pair: Pair, deformation: Deformation, voxel_mm: float, in_either: bool = False) -> Image | None:
    """From 0 to 1: how surely each fixed voxel lies in a lump that has another size in the moving scan.

    It must be round and even in both scans, or else be the one large change of volume in scans that are otherwise calm.
    With `in_either`, a lump that shows clearly in only one scan counts too, if its volume changes much. That finds
    more of the ragged lesions, but also parts of a beating heart, so it serves to warn and not to hold.
    """
    places, changes, widespread = _volume_peaks(pair, deformation, voxel_mm)
    if not len(places):
        return None
    grid, here, there = _in_both(pair, deformation, places, voxel_mm)
    others = _greatest_elsewhere(places, changes, _RAY_VOXELS * voxel_mm)
    lone = ramps(changes, *_LONE_CHANGE) * ramps(others, *_CALM) * ramps(widespread, *_CONFINED)
    if in_either:
        ragged = np.maximum(lone, np.maximum(here.sureness, there.sureness) * ramps(changes, *_LARGE_CHANGE))
    else:
        ragged = lone * ramps(changes / others, *_TIMES_OTHERS)
    return _painted(grid, here, there, np.maximum(_unequal(here, there) * ramps(changes, *_LOG_VOLUME_CHANGE), ragged))


def unequal_lumps(pair: Pair, deformation: Deformation | None, both: Comparison, voxel_mm: float) -> Image | None:
    """The same for lumps that have kept their size. Each leaves a shell in which the scans do not correlate."""
    unlike = ((1 - both.correlation) * both.texture * both.usable).astype(np.float32)
    near = both.radii(_SHELL_VOXELS * voxel_mm / both.voxel_mm)
    excess = box_mean(box_mean(unlike, near), both.radii(1)) - box_mean(unlike, [2 * radius for radius in near])
    if not len(peaks := _peaks(excess, _LEAST_UNLIKE, both.radii(2))):
        return None
    grid, here, there = _in_both(pair, deformation, map_points(both.grid.matrix, peaks), voxel_mm)
    return _painted(grid, here, there, _unequal(here, there))


def _in_both(
    pair: Pair, deformation: Deformation | None, places: Array, voxel_mm: float
) -> tuple[Grid, _Lumps, _Lumps]:
    """The lumps at `places` in the fixed scan, and at their middles' matches in the moving one."""
    grid = pair.region.respaced(np.maximum(voxel_mm, pair.fixed.grid.spacing_mm))
    fixed, moving = pair.levels(grid, voxel_mm)
    rays, to_moving = _rays(grid), Transform(pair.matrix, deformation).to_moving
    here = _lumps_at(fixed, places, rays, voxel_mm)
    return grid, here, _lumps_at(moving, to_moving(here.centres), rays @ pair.matrix[:3, :3].T, voxel_mm)


def _unequal(here: _Lumps, there: _Lumps) -> Array:
    differ = ramps(np.abs(np.log(here.radius_mm / there.radius_mm)), *_LOG_RADIUS_RATIO)
    return np.asarray(np.minimum(here.sureness, there.sureness) * differ)


def _painted(grid: Grid, here: _Lumps, there: _Lumps, sureness: Array) -> Image | None:
    """Each lump as a ball of the larger of its two sizes."""
    if not (sureness := ramps(sureness, *_ALL_TOLD)).any():
        return None
    values = np.zeros(grid.shape, np.float32)
    outer_mm = np.percentile([here.radii_mm, there.radii_mm], 75, axis=2).max(0)
    for lump in np.flatnonzero(sureness):
        inside = _ball(grid, here.centres[lump], outer_mm[lump])
        values[inside] = np.maximum(values[inside], sureness[lump])
    return Image(values, grid)


def _ball(grid: Grid, centre: Array, radius_mm: float) -> Array:
    middle, indices = map_points(grid.inverse, centre), np.indices(grid.shape, np.float32, sparse=True)
    z, y, x = (
        ((along - float(at)) * float(mm)) ** 2 for along, at, mm in zip(indices, middle, grid.spacing_mm, strict=True)
    )
    return np.asarray(z + y + x < radius_mm**2)


def _volume_peaks(pair: Pair, deformation: Deformation, voxel_mm: float) -> tuple[Array, Array, Array]:
    """The places (n, 3) where the log of the volume's change stands out most, by how much, and its mean size around."""
    grid = pair.region.respaced(np.maximum(2 * voxel_mm, pair.fixed.grid.spacing_mm))
    logs = np.log(np.maximum(deformation.determinants_on(grid), np.float32(0.05)))
    near, wide = (np.rint(voxels * voxel_mm / grid.spacing_mm).astype(int) for voxels in (2, 12))
    excess = np.abs(box_mean(logs, near) - box_mean(logs, wide))
    peaks = _peaks(excess, _LOG_VOLUME_CHANGE[0], (near + 1).tolist())
    return map_points(grid.matrix, peaks), excess[*peaks.T], box_mean(np.abs(logs), wide)[*peaks.T]


def _peaks(values: Array, least: float, radii: list[int]) -> Array:
    """The indices (n, 3) of the highest local maxima."""
    peaks = np.argwhere((values > least) & (values == box_maximum(values, radii)))
    return np.asarray(peaks[np.argsort(-values[*peaks.T], kind="stable")[:_MOST_PEAKS]])


def _greatest_elsewhere(places: Array, changes: Array, beyond_mm: float) -> Array:
    """For each peak, the greatest of those that are not part of the same lump."""
    apart_mm = np.linalg.norm(places[:, None] - places, axis=-1)
    return np.asarray((changes * ramps(apart_mm, 0.8 * beyond_mm, beyond_mm)).max(1, initial=_LOG_VOLUME_CHANGE[0]))


def _rays(grid: Grid) -> Array:
    """Unit vectors in opposite pairs, spread evenly by the golden angle, and within the plane of a single slice."""
    heights, turns = (np.arange(_RAYS) + 0.5) / _RAYS, np.arange(_RAYS) * np.pi * (3 - np.sqrt(5))
    rays = np.c_[heights, np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)]]
    rays = (rays * grid.non_singleton_axes) @ grid.axes.T
    rays /= np.maximum(np.linalg.norm(rays, axis=1, keepdims=True), 1e-9)
    return np.concatenate([rays, -rays])


def _lumps_at(level: Level, centres: Array, rays: Array, voxel_mm: float) -> _Lumps:
    """A lump is even within, and most rays leave it at about one distance. Each centre moves to its lump's middle.

    A ray leaves where it differs from the core by half of the contrast that four in five of the rays come to.
    """
    distances = np.arange(2 * _RAY_VOXELS + 1) * voxel_mm / 2
    for left in reversed(range(_RECENTRINGS + 1)):
        values = read(level, centres[:, None, None] + rays[:, None] * distances[:, None])
        core = np.median(values[..., :4], (1, 2), keepdims=True)
        differences = np.nan_to_num(np.abs(values - core))
        contrast = np.maximum(np.percentile(differences.max(2), 20, axis=1), 1e-3)
        # The steps before the edge are counted softly, so that a radius does not jump with the noise.
        shares = np.maximum.accumulate(differences, axis=2) / contrast[:, None, None]
        radii_mm = np.maximum(ramps(shares, 0.6, 0.4).sum(2) - 0.5, 0.5) * voxel_mm / 2
        radius_mm = np.median(radii_mm, 1, keepdims=True)
        if left:
            centres = centres + 3 * np.minimum(radii_mm, 1.5 * radius_mm) @ rays / len(rays)
    roundness = ramps(np.abs(np.log(radii_mm / radius_mm)), 0.45, 0.3).mean(1)
    is_inner = distances <= 0.6 * radius_mm
    unevenness = 2 * (differences.mean(1) * is_inner).sum(1) / is_inner.sum(1) / contrast
    sureness = ramps(roundness, *_ROUNDNESS) * ramps(unevenness, *_UNEVENNESS)
    sureness *= ramps(radius_mm[:, 0] / voxel_mm, *_RADIUS_VOXELS)
    sureness *= ramps(radius_mm[:, 0] / distances[-1], 0.95, 0.8)
    return _Lumps(centres, radii_mm, sureness)
