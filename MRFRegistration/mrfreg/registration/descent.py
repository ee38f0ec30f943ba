"""The loop that every model shares (thesis §3.4.5): label, keep what helps, and otherwise shrink the labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.solvers import Solver
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress

State = TypeVar("State")

_SUFFICIENT = 0.1
"""A cycle gains too little when it gains less than this share of the best cycle with the same labels."""


@dataclass(frozen=True)
class Step(Generic[State]):
    """One labelling problem, posed around the current state."""

    energy: Energy
    stay: Array
    """The labelling that changes nothing. Its energy is the true objective of the current state."""
    outcomes: Callable[[Array], Iterable[State]]
    """The state that a labelling leads to, and then any to fall back on if that is no better."""
    objective: Callable[[State], float]
    constant: float = 0.0
    per: float = 1.0
    """Energies are reported as (energy + constant) / per."""


def descend(
    state: State, pose: Callable[[State, float], Step[State]], solve: Solver, cycles: int, refinement: float,
    progress: Progress, least_scale: float = 0.0,
) -> State:  # fmt: skip
    """`pose(state, scale)` builds the problem with its labels multiplied by `scale`."""
    scale, best_gain = 1.0, 0.0
    for cycle in range(cycles):
        step = pose(state, scale)
        labels, before, gain = solve(step.energy, step.stay), step.energy(step.stay), 0.0
        if cycle == 0:
            progress.report(0, energy=(before + step.constant) / step.per)
        for outcome in step.outcomes(labels):
            gain = before - step.objective(outcome)
            if gain > 0:
                state = outcome
                break
        progress.report((cycle + 1) / cycles, state, (before - max(gain, 0) + step.constant) / step.per)
        best_gain = max(best_gain, gain)
        if gain <= _SUFFICIENT * best_gain:
            scale, best_gain = scale * refinement, 0.0
            if scale < least_scale:
                break
    return state
