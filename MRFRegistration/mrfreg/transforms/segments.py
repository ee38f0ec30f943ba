"""Carries structures through a transform, one at a time and each only where it lands."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image import segmentation
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.kinds import Kind
from mrfreg.image.segmentation import Mask, Segment
from mrfreg.transforms.output_grids import landing
from mrfreg.transforms.resample import resample_volume
from mrfreg.transforms.transform import Transform

_MOST_WIDENINGS = 4


def resample_contour(
    contour: Image, transform: Transform, grid: Grid, inverse: bool = False, is_clipped: bool = False
) -> Image:
    """A small image of a structure on just that part of `grid`'s lattice where it lands.

    That may reach past the grid, unless it `is_clipped`.
    """
    points = landing(contour.grid.padded(1), transform, inverse)
    for attempt in range(_MOST_WIDENINGS):
        margin = 2 * 3**attempt
        window = grid.covering(points, margin)
        first = np.rint(map_points(grid.inverse, window.matrix[:3, 3]))
        is_bounded = is_clipped | ~grid.non_singleton_axes
        ends = np.array([first, first + window.shape - 1])
        kept = np.where(is_bounded, np.clip(ends, 0, np.array(grid.shape) - 1), ends)
        window = grid.window(kept[0], kept[1] - kept[0] + 1)
        carried = resample_volume(replace(contour, kind=contour.kind or Kind.LABELS), transform, window, inverse)
        # A deformation can bulge out between the points, and then the structure touches the window's side.
        if not any(carried.values.take(-side, axis).any() for side, axis in np.argwhere(kept == ends)):
            break
    return carried


def resample_segment(segment: Segment, transform: Transform, grid: Grid, inverse: bool = False) -> Segment:
    """The same segment, with its mask on a window of `grid`."""
    if segment.mask is None:
        return segment
    carried = resample_contour(segment.mask.fractions(), transform, grid, inverse, is_clipped=True)
    return replace(segment, mask=Mask.of(carried.values, carried.grid, segment.mask.full))


def share_beyond(mask: Mask, transform: Transform, grid: Grid, inverse: bool = False) -> float:
    """How much of a structure lands outside the grid."""
    values = mask.image().values
    step = max(1, round((values.size / 20_000) ** (1 / 3)))
    points = map_points(mask.grid.matrix, step * np.argwhere(values[::step, ::step, ::step]))
    if not len(points):
        return 0.0
    return float(1 - grid.contains(transform.to_moving(points) if inverse else transform.to_fixed(points)).mean())


def as_label_map(segments: Sequence[Segment], role: str, grid: Grid | None = None) -> Image:
    """One label map, on `grid` or else around the segments. Where they overlap, the smaller one wins."""
    drawn = [(segment, segment.mask) for segment in segments if segment.mask]
    if not drawn:
        raise InputError(f"The {role} is empty.")
    drawn.sort(key=lambda pair: -pair[1].volume_ml)
    grid = grid or drawn[0][1].grid.covering(np.concatenate([mask.grid.corners for _, mask in drawn]))
    numbered = [segment for segment, _ in drawn]
    if len({segment.value for segment in numbered}) < len(numbered):  # as segments of different layers may
        numbered = [replace(segment, value=list(segments).index(segment) + 1) for segment in numbered]
    values = np.zeros(grid.shape, segmentation.label_type(numbered))
    segmentation.paint([resample_segment(segment, Transform(), grid) for segment in numbered], grid, values)
    return Image(values, grid, kind=Kind.LABELS)
