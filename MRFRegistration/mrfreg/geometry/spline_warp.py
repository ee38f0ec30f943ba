"""An image under a spline, again and again, and the chain rule back to the control points.

The displacement and the forces exist for only a few planes at a time, and so never leave the processor's cache.
"""

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.sampling import Warp
from mrfreg.geometry.scratch import Scratch
from mrfreg.geometry.separable import Band, Separable
from mrfreg.parallel import run_parts
from mrfreg.turns import Turns

_CHUNK_VOXELS = 60_000


class SplineWarp:
    def __init__(self, warp: Warp, bases: list[Array], scale: float) -> None:
        """`bases` are as `Spline.bases` gives them. `scale` multiplies what goes back."""
        (depth, _), (height, rows), (width, _) = (basis.shape for basis in bases)
        self._warp, self._along_z, self._along_y, self._back_y = warp, *map(Band.of, (*bases[:2], bases[1].T))
        self._along_x = Separable([None, None, bases[2]], reuse=True)
        self._back = Separable([bases[0].T, None, bases[2].T], reuse=True)
        self._warped = np.empty((depth, height, width), np.float32)
        self._slopes = np.empty((3, depth, height, width), np.float32)
        self._narrowed = np.empty((3, depth, rows, width), np.float32)
        self._back_y.weights[:] *= np.float32(scale)
        self._chunk = max(1, min(_CHUNK_VOXELS // (height * width), depth // 8))
        self._scratch = Scratch(*((self._chunk, 3 * count, width) for count in (rows, height)))

    def __call__(self, coefficients: Array) -> Array:
        """The warped image, which the next call writes over."""
        widened, width = self._along_x(coefficients), self._warped.shape[2]

        def work(turns: Turns) -> None:
            with self._scratch.borrowed() as arrays:
                for part in turns:
                    first = part * self._chunk
                    count = min(self._chunk, len(self._warped) - first)
                    sheets, planes = (array[:count].reshape(3, count, -1) for array in arrays)
                    self._along_z.mix(widened.reshape(3, widened.shape[1], -1), sheets, first)
                    self._along_y.mix(sheets.reshape(3 * count, -1, width), planes.reshape(3 * count, -1, width))
                    self._warp.planes(first, first + count, planes, first, self._warped, self._slopes)

        run_parts(work, -(-len(self._warped) // self._chunk))
        return self._warped

    def back(self, derivative: Array) -> Array:
        """A cost's gradient by the coefficients, from its derivative by each voxel of the last warped image."""
        self._back_y.mix_products(self._slopes, derivative, self._narrowed)
        return self._back(self._narrowed)
