"""The fully connected pairwise CRF with one node for each parameter of a linear motion (thesis §3.5)."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from mrfreg.mrf.energy import Energy, TableEnergy
from mrfreg.mrf.solvers import solver_named
from mrfreg.registration.descent import Step
from mrfreg.registration.linear import motions
from mrfreg.runtime.arrays import Array

_FEW_LABELLINGS = 3**7


class PoseProblem:
    """A label of parameter k changes the matrix by up to the generator `basis[k]`, in `steps` each way."""

    def __init__(self, costs: Callable[[Array], Array], basis: Array, steps: int) -> None:
        self._costs, self._basis, self._ticks = costs, basis, np.linspace(-1, 1, 2 * steps + 1)
        self._edges = np.array(list(itertools.combinations(range(len(basis)), 2)))
        self._alone = np.eye(len(basis))[:, None] * self._ticks[:, None]
        """The parameters (node, label, parameter) with one node moved."""
        self._together = self._alone[self._edges[:, 0], :, None] + self._alone[self._edges[:, 1], None]
        self._couplings: Array | None = None
        self._known: dict[bytes, float] = {}

    def step(self, matrix: Array, scale: float) -> Step[Array]:
        """Eq. 3.30 with each parameter's own effect counted once, in a unary term, and not once for every partner.

        That makes the energy exact for a quadratic objective.
        """
        now, ticks, edges, moves = self._objective(matrix), self._ticks, self._edges, self._ticks != 0

        def moved(parameters: Array) -> Array:
            return np.asarray(matrix @ motions.motions(scale * parameters, self._basis))

        def changes(parameters: Array) -> Array:
            return np.minimum(self._costs(moved(parameters)) - now, 1e3)

        unary = np.zeros(self._alone.shape[:2])
        unary[:, moves] = changes(self._alone[:, moves])
        tables = self._tables(unary, changes)
        pairs = tables + unary[edges[:, 0], :, None] + unary[edges[:, 1], None]

        def outcomes(labelling: Array) -> Iterator[Array]:
            best_pair = self._together.reshape(-1, len(unary))[pairs.argmin()]
            proposals = np.array([ticks[labelling], best_pair, *_newton_steps(unary, edges, tables)])
            poses = moved(proposals)
            best = int((costs := self._costs(poses)).argmin())
            self._known[poses[best].tobytes()] = float(costs[best])
            if costs[best] < now and np.abs(proposals[best]).max() >= 1:  # the optimum is not near yet
                self._couplings = None
            yield poses[best]

        stay = np.full(len(unary), len(ticks) // 2)
        return Step(TableEnergy(unary, edges, tables), stay, outcomes, lambda pose: self._objective(pose) - now, now)

    def _objective(self, pose: Array) -> float:
        if pose.tobytes() not in self._known:
            self._known[pose.tobytes()] = float(self._costs(pose))
        return self._known[pose.tobytes()]

    def _tables(self, unary: Array, changes: Callable[[Array], Array]) -> Array:
        """What each two parameters cost together, beyond what they cost alone.

        Pairs are five sixths of all trials. Near an optimum, how two parameters interact follows from the shape of
        the anatomy, and hardly changes from one cycle to the next. So it is measured again only after a long
        step or where the cost is not convex, and is otherwise carried on in proportion to the two curvatures.
        """
        (first, second), moves, bends = self._edges.T, self._ticks != 0, unary[:, 0] + unary[:, -1]
        is_convex, sizes = (bends > 0).all(), np.sqrt(np.abs(bends[first] * bends[second]))
        if is_convex and self._couplings is not None:
            return np.asarray((self._couplings * sizes)[:, None, None] * np.outer(self._ticks, self._ticks))
        tables, both = np.zeros(self._together.shape[:3]), np.outer(moves, moves)
        tables[:, both] = changes(self._together[:, both]) - (unary[first, :, None] + unary[second, None])[:, both]
        self._couplings = _mixed_derivatives(tables) / sizes if is_convex else None
        return tables


def solve(energy: Energy, start: Array) -> Array:
    """Expansion moves, unless it is quicker to try every labelling, as it is for a rigid motion with three labels."""
    count, labels = energy.unary.shape
    if labels**count > _FEW_LABELLINGS or not isinstance(energy, TableEnergy):
        return solver_named("expansion")(energy, start)
    every, (first, second) = np.indices((labels,) * count).reshape(count, -1), energy.edges.T
    costs = np.take_along_axis(energy.unary, every, 1).sum(0)
    costs += np.take_along_axis(energy.tables.reshape(len(first), -1), labels * every[first] + every[second], 1).sum(0)
    return np.asarray(every[:, costs.argmin()] if costs.min() < energy(start) else start)


def _mixed_derivatives(tables: Array) -> Array:
    return np.asarray((tables[:, 0, 0] + tables[:, -1, -1] - tables[:, 0, -1] - tables[:, -1, 0]) / 4)


def _newton_steps(unary: Array, edges: Array, tables: Array) -> list[Array]:
    """Steps between the labels, from the quadratic through the outermost ones. They follow narrow valleys."""
    slope, bend = (unary[:, -1] - unary[:, 0]) / 2, np.diag(unary[:, -1] + unary[:, 0])
    bend[*edges.T] = bend[*edges.T[::-1]] = _mixed_derivatives(tables)
    curvatures, axes = np.linalg.eigh(bend)
    steps = []
    for radius in (0.5, 1.5, 4.0):
        damping = np.linalg.norm(slope) / radius + 1e-12
        steps += [-axes @ (slope @ axes / np.maximum(curvatures, damping))]
    return steps
