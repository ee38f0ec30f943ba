"""The bending energy: half the sum of squared second derivatives. It leaves rotation, scaling and shear free."""

import numpy as np

from mrfreg.runtime.arrays import Array


def add_gradient(
    coefficients: Array, spacing_mm: Array, weight: float, gradient: Array, local: Array | None = None
) -> float:
    """Adds the weighted penalty's gradient to `gradient`, and returns the weighted penalty. `local` multiplies it."""
    cost = 0.0
    for first in range(3):
        for second in range(first, 3):
            if coefficients.shape[first + 1] < 2 + (first == second) or coefficients.shape[second + 1] < 2:
                continue
            share = weight * (1 if first == second else 2) / float(spacing_mm[first] * spacing_mm[second]) ** 2
            bend = np.diff(np.diff(coefficients, axis=first + 1), axis=second + 1)
            tension = bend if local is None else bend * _between(_between(local, first), second)
            cost += share * float((bend * tension).sum(dtype=float)) / 2
            zero = np.float32(0)
            for axis in (second, first):
                tension = np.diff(tension, axis=axis + 1, prepend=zero, append=zero)
            gradient += np.float32(share) * tension
    return cost


def _between(values: Array, axis: int) -> Array:
    return np.asarray(np.sqrt(np.delete(values, 0, axis) * np.delete(values, -1, axis)))
