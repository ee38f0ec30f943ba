"""The fully connected pairwise CRF with one node for each parameter of a linear motion (thesis §3.5)."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from mrfreg.mrf.energy import TableEnergy
from mrfreg.registration.descent import Step
from mrfreg.registration.linear import motions
from mrfreg.runtime.arrays import Array


class PoseProblem:
    """A label of parameter k changes the matrix by up to the generator `basis[k]`, in `steps` each way."""

    def __init__(self, costs: Callable[[Array], Array], basis: Array, steps: int) -> None:
        self._costs, self.basis, self.ticks = costs, basis, np.linspace(-1, 1, 2 * steps + 1)

    def step(self, matrix: Array, scale: float) -> Step[Array]:
        """Eq. 3.30 with each parameter's own effect counted once, in a unary term, and not once for every partner.

        That makes the energy exact for a quadratic objective.
        """
        count, labels = len(self.basis), len(self.ticks)
        edges, stay = np.array(list(itertools.combinations(range(count), 2))), np.full(count, labels // 2)
        trials = np.tile(stay, (len(edges), labels, labels, 1))
        for trial, (first, second) in zip(trials, edges, strict=True):
            trial[..., first], trial[..., second] = np.indices((labels, labels))
        distinct, which = np.unique(trials.reshape(-1, count), axis=0, return_inverse=True)

        def moved(parameters: Array) -> Array:
            return np.asarray(matrix @ motions.motions(scale * parameters, self.basis))

        costs = self._costs(moved(self.ticks[distinct]))
        now = costs[(distinct == stay).all(1)][0]
        pairs = np.minimum(costs - now, 1e3)[which].reshape(trials.shape[:3])
        unary = np.empty((count, labels))
        unary[edges[:, 0]], unary[edges[:, 1]] = pairs[:, :, labels // 2], pairs[:, labels // 2]
        tables = pairs - unary[edges[:, 0], :, None] - unary[edges[:, 1], None]

        def outcomes(labelling: Array) -> Iterator[Array]:
            proposals = [
                self.ticks[labelling],
                self.ticks[distinct[costs.argmin()]],
                *_newton_steps(unary, edges, tables),
            ]
            poses = moved(np.array(proposals))
            yield poses[self._costs(poses).argmin()]

        return Step(
            TableEnergy(unary, edges, tables), stay, outcomes, lambda poses: float(self._costs(poses) - now), now
        )


def _newton_steps(unary: Array, edges: Array, tables: Array) -> list[Array]:
    """Steps between the labels, from the quadratic through the outermost ones. They follow narrow valleys."""
    slope, bend = (unary[:, -1] - unary[:, 0]) / 2, np.diag(unary[:, -1] + unary[:, 0])
    bend[*edges.T] = bend[*edges.T[::-1]] = (
        tables[:, 0, 0] + tables[:, -1, -1] - tables[:, 0, -1] - tables[:, -1, 0]
    ) / 4
    curvatures, axes = np.linalg.eigh(bend)
    steps = []
    for radius in (0.5, 1.5, 4.0):
        damping = np.linalg.norm(slope) / radius + 1e-12
        steps += [-axes @ (slope @ axes / np.maximum(curvatures, damping))]
    return steps
