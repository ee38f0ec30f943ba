"""The places where a result should not be trusted. One such place does not make the whole result doubtful."""

from collections.abc import Iterator

import numpy as np

from mrfreg.config.settings import PolishSettings
from mrfreg.evaluation.metric_types import Region
from mrfreg.image import components
from mrfreg.image.box_filter import box_mean
from mrfreg.image.field_of_view import mask_blank_background
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.scan import Scan
from mrfreg.registration.deformable import changed_tissue, lumps
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.deformable.survey import Trial
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

MOST_REGIONS = 6
_VOXELS_ACROSS = 90
_LEAST_VOXELS = 40
_VOLUME_RATIO = 2.5
_DISAGREEMENT_VOXELS, _CLEAR_GAIN = 2.0, 0.2
_UNMATCHED_SHARE, _LEAST_MATCH = 0.4, 0.55
REASONS = {
    "changed": "The tissue here has no counterpart in the other scan, so it only moves with its surroundings.",
    "volume": "The volume changes more than tissue plausibly does.",
    "directions": "A trial match the other way finds a better fit some millimetres away.",
    "unmatched": "There is structure here that the other scan does not match.",
}


def find_regions(fixed: Scan, moving: Scan, transform: Transform) -> list[Region]:
    """The worst first: by their size, times how far they are past the limit."""
    pair = Pair(*mask_blank_background(fixed, moving), transform.matrix)
    both = Comparison.of(pair, transform.deformation, min(fixed.size_mm, moving.size_mm) / _VOXELS_ACROSS)
    if both.tissue.sum() < _LEAST_VOXELS:
        return []
    taken, regions = np.zeros(both.grid.shape, bool), list[Region]()
    for kind, excess in _excesses(both, pair, transform):
        regions += _regions(kind, np.where(taken, 0, excess), both)
        taken |= both.grown(excess > 1, 2)
    return sorted(regions, key=lambda region: -region["severity"])[:MOST_REGIONS]


def _excesses(both: Comparison, pair: Pair, transform: Transform) -> Iterator[tuple[str, Array]]:
    """Maps that are above 1 where there is cause, with the most telling cause first."""
    if changes := changed_tissue.replaced_tissue(both):
        yield "changed", 3 * changes.values
    voxel_mm = float(np.clip(PolishSettings().voxel_mm, both.voxel_mm / 2, both.voxel_mm))
    if transform.deformation:
        if resized := lumps.resized_lumps(pair, transform.deformation, voxel_mm, in_either=True):
            yield "volume", 3 * both.usable * resample(resized, Transform(), both.grid).values
        ratios = np.maximum(transform.deformation.determinants_on(both.grid), 0.01)
        yield "volume", both.tissue * np.abs(np.log(ratios)) / np.log(_VOLUME_RATIO)
    # Between kinds of scan, much structure shows in only one or has another size, and that is no fault of the result.
    texture = box_mean(both.texture.astype(np.float32), both.radii(2))
    match = box_mean((both.correlation * both.texture).astype(np.float32), both.radii(2)) / np.maximum(texture, 1e-3)
    usual = np.median(match[is_textured]) if (is_textured := both.tissue & (texture > 0.7)).any() else 0.0
    if usual > _LEAST_MATCH and (unequal := lumps.unequal_lumps(pair, transform.deformation, both, voxel_mm)):
        yield "changed", 3 * both.usable * resample(unequal, Transform(), both.grid).values
    yield "directions", both.tissue * _disagreement_mm(both) / (_DISAGREEMENT_VOXELS * both.voxel_mm)
    if usual > _LEAST_MATCH:
        yield "unmatched", is_textured * (1 - match / usual) / (1 - _UNMATCHED_SHARE)


def _disagreement_mm(both: Comparison) -> Array:
    """How far a trial labelling of the aligned moving scan, towards the fixed one, moves each place.

    Between kinds of scan a trial drifts where it gains next to nothing, so only a clearly better match counts.
    """
    fixed, moving = (Scan(both.grid, values * both.usable, both.usable) for values in (both.fixed, both.moving))
    trial = Trial.of(Pair(moving, fixed, np.eye(4)), 7 * both.voxel_mm, steps=2)
    nodes = trial.spline.grid
    before, after = (trial.data_term.now(one).reshape(nodes.shape) for one in (BSpline.zero(nodes), trial.spline))
    gains = resample(Image(1 - after / np.maximum(before, 1e-6), nodes), Transform(), both.grid).values
    return np.asarray(np.linalg.norm(trial.spline.on(both.grid), axis=0) * (gains > _CLEAR_GAIN))


def _regions(kind: str, excess: Array, both: Comparison) -> Iterator[Region]:
    wide, voxels = both.grid.non_singleton_axes, np.flatnonzero(is_over := excess > 1)
    parts = components.numbered(is_over).reshape(-1)[voxels]
    sizes = np.bincount(parts) * float(both.grid.spacing_mm[wide].prod())
    for number in np.flatnonzero(sizes >= _LEAST_VOXELS * both.voxel_mm ** wide.sum()):
        index, side_mm = np.unravel_index(voxels[parts == number], excess.shape), sizes[number] ** (1 / wide.sum())
        yield Region(
            centre_lps_mm=_centre(np.transpose(index), excess[index], both.grid).round(1).tolist(),
            size_mm=round(float(side_mm), 1),
            kind=kind,
            reason=REASONS[kind],
            severity=round(float(side_mm * excess[index].mean()), 1),
        )


def _centre(index: Array, weights: Array, grid: Grid) -> Array:
    """The voxel of the region that is nearest to its middle, which for a curved region is not in it."""
    points = map_points(grid.matrix, index)
    return np.asarray(points[np.linalg.norm(points - np.average(points, 0, weights), axis=1).argmin()])
