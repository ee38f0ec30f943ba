"""The vectors that a control point's labels stand for in each cycle."""

from collections.abc import Callable

import numpy as np

from mrfreg.mrf import marginals
from mrfreg.mrf.energy import Energy
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline

_WARMTH = 0.3
"""The temperature of eq. 4.13, as a share of the usual rise of the min-marginals."""
_CHANGE = 0.35, 1.2
"""The least and most that one cycle multiplies a label space's size by."""


class LabelSpace:
    """The same `pattern` (labels, 3) of millimetres for every control point (thesis §3.4.5)."""

    def __init__(self, pattern: Array) -> None:
        self.pattern, self.still = pattern, int(np.abs(pattern).sum(1).argmin())

    def vectors(self, spline: BSpline, scale: float) -> Array:
        """(labels, 3), or (nodes, labels, 3). `scale` falls each time that a cycle gains little."""
        return self.pattern * scale

    def learn(self, energy: Energy) -> None:
        """Called with each cycle's energy."""


class AdaptiveLabels(LabelSpace):
    """Each control point stretches the pattern to the covariance of its min-marginals (§4.3.1), and ignores `scale`.

    The stretch is the covariance's symmetric root, so a label points much the same way at neighbouring points.
    """

    def __init__(self, pattern: Array) -> None:
        super().__init__(pattern)
        self._stretch: Array | None = None

    def vectors(self, spline: BSpline, scale: float) -> Array:
        return self.pattern if self._stretch is None else np.asarray(self.pattern @ self._stretch)

    def learn(self, energy: Energy) -> None:
        rises = marginals.min_marginals(energy, sweeps=2)
        shares = marginals.confidence(rises, _WARMTH * float(np.median(rises.mean(1))) + 1e-9)
        spread = marginals.covariance(shares, self.pattern)[1] / (self.pattern**2).mean(0).max()
        change = _symmetric(spread, lambda values: np.clip(values, *np.square(_CHANGE)))
        before = np.eye(3) if self._stretch is None else self._stretch
        wide = self.pattern.any(0)
        self._stretch = _symmetric(before @ change @ before, lambda values: np.sqrt(values.clip(1e-4, 1))) * wide


class GradientLabels(LabelSpace):
    """Steps of several lengths down the objective's `gradient` (3, *nodes), to be fused point by point (§3.6.4)."""

    def __init__(self, lengths_mm: Array, gradient: Callable[[BSpline], Array]) -> None:
        super().__init__(lengths_mm[:, None])
        self._gradient = gradient

    def vectors(self, spline: BSpline, scale: float) -> Array:
        slopes = self._gradient(spline).reshape(3, -1).T
        steepness = np.linalg.norm(slopes, axis=1, keepdims=True)
        downhill = -slopes / (steepness + 0.3 * steepness.mean() + 1e-20)
        return np.asarray(scale * self.pattern * downhill[:, None])


def _symmetric(matrices: Array, function: Callable[[Array], Array]) -> Array:
    """Applies a function to the eigenvalues of symmetric matrices (n, 3, 3)."""
    values, axes = np.linalg.eigh(matrices)
    return np.asarray(axes * function(values)[:, None] @ axes.transpose(0, 2, 1))
