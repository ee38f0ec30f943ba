"""The bending energy: half the sum of squared second derivatives. It leaves rotation, scaling and shear free."""

import numpy as np

from mrfreg.arrays import Array


def add_gradient(coefficients: Array, spacing_mm: Array, weight: float, gradient: Array) -> float:
    """Adds the weighted penalty's gradient to `gradient`, and returns the weighted penalty."""
    cost = 0.0
    for first in range(3):
        for second in range(first, 3):
            if coefficients.shape[first + 1] < 2 + (first == second) or coefficients.shape[second + 1] < 2:
                continue
            share = weight * (1 if first == second else 2) / float(spacing_mm[first] * spacing_mm[second]) ** 2
            bend = np.diff(np.diff(coefficients, axis=first + 1), axis=second + 1)
            cost += share * float((bend * bend).sum(dtype=float)) / 2
            zero = np.float32(0)
            for axis in (second, first):
                bend = np.diff(bend, axis=axis + 1, prepend=zero, append=zero)
            gradient += np.float32(share) * bend
    return cost
