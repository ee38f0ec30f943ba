"""An image under a spline, again and again, and the chain rule back to the control points.

The displacement and the forces exist for only a few planes at a time, and so never leave the processor's cache.
"""

from collections.abc import Iterator

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.sampling import Warp
from mrfreg.geometry.scratch import Scratch
from mrfreg.geometry.separable import Band, Separable
from mrfreg.parallel import run_slabs

_CHUNK_VOXELS = 60_000


class SplineWarp:
    def __init__(self, warp: Warp, bases: list[Array], scale: float) -> None:
        """`bases` are as `Spline.bases` gives them. `scale` multiplies what goes back."""
        (depth, _), (height, rows), (width, _) = (basis.shape for basis in bases)
        self._warp, self._along_z, self._along_y, self._back_y = warp, *map(Band.of, (*bases[:2], bases[1].T))
        self._along_x = Separable([None, None, bases[2]], reuse=True)
        self._back = Separable([bases[0].T, None, bases[2].T], reuse=True)
        self._warped, self._slopes = (
            np.empty((depth, height, width), np.float32),
            np.empty((3, depth, height, width), np.float32),
        )
        self._narrowed = np.empty((3, depth, rows, width), np.float32)
        self._back_y.weights[:] *= np.float32(scale)
        self._chunk = 1 + _CHUNK_VOXELS // (height * width)
        self._scratch = Scratch(*((self._chunk, count, width) for count in (3 * rows, 3 * height, height)))

    def __call__(self, coefficients: Array) -> Array:
        """The warped image, which the next call writes over."""
        widened, width = self._along_x(coefficients), self._warped.shape[2]

        def work(start: int, stop: int) -> None:
            for first, last, (sheets, planes, _) in self._chunks(start, stop):
                count = last - first
                self._along_z.mix(widened.reshape(3, widened.shape[1], -1), sheets.reshape(3, count, -1), first)
                self._along_y.mix(sheets.reshape(3 * count, -1, width), planes.reshape(3 * count, -1, width))
                self._warp.planes(first, last, planes.reshape(3, count, -1), first, self._warped, self._slopes)

        run_slabs(work, len(self._warped), least=self._chunk)
        return self._warped

    def back(self, derivative: Array) -> Array:
        """A cost's gradient by the coefficients, from its derivative by each voxel of the last warped image."""

        def work(start: int, stop: int) -> None:
            for first, last, (_, _, forces) in self._chunks(start, stop):
                for slopes, narrowed in zip(self._slopes[:, first:last], self._narrowed[:, first:last], strict=True):
                    self._back_y.mix(np.multiply(slopes, derivative[first:last], out=forces), narrowed)

        run_slabs(work, len(derivative), least=self._chunk)
        return self._back(self._narrowed)

    def _chunks(self, start: int, stop: int) -> Iterator[tuple[int, int, list[Array]]]:
        """A few planes at a time, with working arrays for them."""
        with self._scratch.borrowed() as arrays:
            for first in range(start, stop, self._chunk):
                last = min(first + self._chunk, stop)
                yield first, last, [array[: last - first] for array in arrays]
