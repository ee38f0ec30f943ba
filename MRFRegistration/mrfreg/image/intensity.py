"""What an image's values mean: which are padding, which are background, and how far they range."""

import numpy as np

from mrfreg.runtime.arrays import Array

RANGE_PERCENTILES = (0.5, 99.5)
"""The values that become 0 and 1 on the unit range."""
CEILING = 1.2
"""Where the unit range is clipped, so that metal cannot swamp a measure."""


def some_values(values: Array, count: int = 200_000) -> Array:
    """About `count` finite values from all over the image."""
    step = max(1, round((values.size / count) ** (1 / max(1, sum(n > 16 for n in values.shape)))))
    some = values[tuple(slice(None, None, step if n > 16 else 1) for n in values.shape)].astype(np.float64).ravel()
    return np.asarray(some[np.isfinite(some)])


def padding_limit(some: Array) -> float | None:
    """The value below which voxels are padding, or None if there is none.

    CT scanners fill the space outside their field with one value far below air. It is told from a true background
    by the gap above it, and by the noisy dark background that lies beyond the gap.
    """
    lowest = some.min()
    rest = some[some > lowest]
    if rest.size < 1000 or rest.size == some.size:
        return None
    dark, darker_quarter, bright = np.percentile(rest, [5, 15, 99.5])
    span = bright - dark
    noisy = len(np.unique(rest[(rest >= dark) & (rest <= darker_quarter)])) > 3
    if dark - lowest > 0.15 * span and darker_quarter - dark < 0.08 * span and noisy:
        return float(dark - 0.1 * span)
    return None


def real_values(values: Array) -> Array:
    """Some of the values that are neither padding nor NaN."""
    some = some_values(values)
    limit = padding_limit(some) if some.size else None
    return some if limit is None else some[some >= limit]


def background(values: Array) -> float:
    """The value of empty space: the darkest, unless the image's faces are bright."""
    faces = [values.take(end, axis).ravel() for axis in range(3) if values.shape[axis] > 1 for end in (0, -1)]
    rim, real = np.concatenate(faces or [values.ravel()]), real_values(values)
    if not real.size:
        return 0.0
    low, high = np.percentile(real, RANGE_PERCENTILES)
    rim = rim[np.isfinite(rim)]
    is_bright = rim.size and np.median(rim) > low + 0.8 * (high - low)  # as on a microscope slide
    return float(np.median(rim) if is_bright else low)
