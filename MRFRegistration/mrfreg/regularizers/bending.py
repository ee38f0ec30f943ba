"""The bending energy: half the sum of squared second derivatives. It leaves rotation, scaling and shear free."""

import itertools

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs

_RUN = 1024
_DERIVATIVES = np.array(list(itertools.combinations_with_replacement(range(3), 2)))


class Bending:
    """The weighted penalty on control points of one `shape`. `local` multiplies it at each of them."""

    def __init__(self, shape: tuple[int, ...], spacing_mm: Array, weight: float, local: Array | None = None) -> None:
        shares = np.zeros((len(_DERIVATIVES), *shape), np.float32)
        for share, (first, second) in zip(shares, _DERIVATIVES, strict=True):
            if shape[first] > 1 + (first == second) and shape[second] > 1:
                factors = _between(_between(np.ones(shape, np.float32) if local is None else local, first), second)
                scale = weight * (1 if first == second else 2) / (spacing_mm[first] * spacing_mm[second]) ** 2
                share[tuple(map(slice, factors.shape))] = scale * factors
        self._shares = shares.reshape(len(shares), -1)
        self._strides = np.array([shape[1] * shape[2], shape[2], 1])[_DERIVATIVES]

    def add_gradient(self, coefficients: Array, gradient: Array) -> float:
        """Adds the penalty's gradient to `gradient`, and returns the penalty."""
        costs = np.zeros(3)
        run_slabs(_unbend, 3, coefficients.reshape(3, -1), self._strides, self._shares, gradient.reshape(3, -1), costs)
        return float(costs.sum()) / 2


def _between(values: Array, axis: int) -> Array:
    return np.asarray(np.sqrt(np.delete(values, 0, axis) * np.delete(values, -1, axis)))


@kernel
def _unbend(start: int, stop: int, nodes: Array, strides: Array, shares: Array, gradient: Array, costs: Array) -> None:
    """For each component. A second difference that would reach past the end of a row or a plane has no share."""
    tensions = np.empty(_RUN, np.float32)
    for component in range(start, stop):
        for first in range(0, nodes.shape[1], _RUN):
            for derivative in range(len(strides)):
                one, other, cost = strides[derivative, 0], strides[derivative, 1], np.float32(0)
                here, share = nodes[component, first:], shares[derivative, first:]
                beside, across, beyond = here[one:], here[other:], here[one + other :]
                size = min(_RUN, len(beyond))
                for n in range(size):
                    bend = (beyond[n] - across[n]) - (beside[n] - here[n])
                    tensions[n] = share[n] * bend
                    cost += share[n] * bend * bend
                costs[component] += cost
                for offset, sign in ((0, 1), (one, -1), (other, -1), (one + other, 1)):
                    out = gradient[component, first + offset :]
                    for n in range(size):
                        out[n] += np.float32(sign) * tensions[n]
