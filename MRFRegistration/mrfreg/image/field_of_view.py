"""Scans whose surroundings were set to one value: an ultrasound fan, an extracted brain, a resampled slab.

If both scans were cut out, as two extracted brains are, the outline is anatomy that they share. If only one was,
the other shows that tissue goes on there, so the blank is missing data and its outline is no edge.
"""

import numpy as np

from mrfreg.image.box_filter import box_mean
from mrfreg.image.scan import Scan

_LEAST_BLANK = 0.05
_TISSUE, _CUT_SHARE = 0.15, 0.25


def mask_blank_background(fixed: Scan, moving: Scan) -> tuple[Scan, Scan]:
    is_blank = [np.mean(scan.values[:, ::2, ::2] == 0) > _LEAST_BLANK for scan in (fixed, moving)]
    if is_blank[0] == is_blank[1]:
        return fixed, moving
    return (_without_blank(fixed), moving) if is_blank[0] else (fixed, _without_blank(moving))


def _without_blank(scan: Scan) -> Scan:
    """The scan itself if its blank borders on faint noise, as air does, and not on tissue."""
    one = scan.grid.non_singleton_axes.astype(int)
    blank = box_mean(scan.values, one.tolist()) == 0
    blank &= True if scan.present is None else scan.present
    near = box_mean(blank.astype(np.float32), (3 * one).tolist()) > 0
    rim = scan.values[(box_mean(near.astype(np.float32), one.tolist()) > 0) & ~near]
    if not rim.size or np.mean(rim > _TISSUE) < _CUT_SHARE or near.mean() > 0.98:
        return scan
    present = ~near if scan.present is None else scan.present & ~near
    return Scan(scan.grid, scan.values * present, present, scan.mask)
