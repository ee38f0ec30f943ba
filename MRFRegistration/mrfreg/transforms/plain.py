"""A transform as ITK and VTK hold it. Loads without numba."""

from dataclasses import dataclass

import numpy as np

from mrfreg.image.grid import Image
from mrfreg.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class PlainTransform:
    """`matrix` after a cubic B-spline with `coefficients`, after a displacement `field`, or alone. All are LPS.

    Both libraries need four planes of coefficients along each axis, so a single slice's plane is repeated.
    """

    matrix: Array
    coefficients: Image | None = None
    field: Image | None = None

    @property
    def repeated_axes(self) -> Array:
        assert self.coefficients
        values = self.coefficients.values
        repeats = [values.shape[axis] in (1, 7) and (values == values.take([0], axis)).all() for axis in range(3)]
        return np.array(repeats)

    @property
    def fades_out(self) -> bool:
        """Whether the spline is zero at its rim. Only then do ITK, VTK and this engine agree beyond it."""
        assert self.coefficients
        rim = [0, 1, 2, -3, -2, -1]
        return not any(self.coefficients.values.take(rim, axis).any() for axis in np.flatnonzero(~self.repeated_axes))
