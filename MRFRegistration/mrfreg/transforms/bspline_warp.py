"""An image under a spline, again and again, and the chain rule back to the control points.

The displacement and the forces exist for at most a plane at a time, and so never leave the processor's cache.
"""

import numpy as np

from mrfreg.image.sampling import Warp
from mrfreg.image.separable import Band, Separable
from mrfreg.runtime.arrays import Array


class BSplineWarp:
    def __init__(self, warp: Warp, bases: list[Array], scale: float) -> None:
        """`bases` are as `BSpline.bases` gives them. `scale` multiplies what goes back."""
        (depth, _), (height, rows), (width, _) = (basis.shape for basis in bases)
        self._warp, self._taps, self._back_y = warp, (*_taps(bases[0]), *_taps(bases[1])), Band.of(bases[1].T)
        self._along_x = Separable([None, None, bases[2]], reuse=True)
        self._back = Separable([bases[0].T, None, bases[2].T], reuse=True)
        self._warped = np.empty((depth, height, width), np.float32)
        self._slopes = np.empty((3, depth, height, width), np.float32)
        self._narrowed = np.empty((3, depth, rows, width), np.float32)
        self._back_y.weights[:] *= np.float32(scale)

    def __call__(self, coefficients: Array) -> Array:
        """The warped image, which the next call writes over."""
        self._warp(self._along_x(coefficients), self._warped, self._slopes, self._taps)
        return self._warped

    def back(self, derivative: Array) -> Array:
        """A cost's gradient by the coefficients, from its derivative by each voxel of the last warped image."""
        self._back_y.mix_products(self._slopes, derivative, self._narrowed)
        return self._back(self._narrowed)


def _taps(basis: Array) -> tuple[Array, Array]:
    """The four control points that each voxel depends on, and their weights. With fewer, the rest weigh nothing."""
    taps = (basis > 0).argmax(1)[:, None] + np.arange(4)
    weights = np.take_along_axis(np.pad(basis, ((0, 0), (0, 3))), taps, 1)
    return np.minimum(taps, basis.shape[1] - 1), weights.astype(np.float32)
