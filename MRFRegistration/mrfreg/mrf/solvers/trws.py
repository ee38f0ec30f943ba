"""Sequential tree-reweighted message passing (Kolmogorov 2006)."""

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.messages import Messages
from mrfreg.runtime.arrays import Array

HIGHER_ORDER = False


def solve(energy: Energy, start: Array, sweeps: int = 2) -> Array:
    messages = Messages(energy, reweighted=True)
    messages.sweep(sweeps)
    return messages.decoded(start)


def lower_bounds(energy: Energy, sweeps: int = 20) -> list[float]:
    """After each sweep, an energy that no labelling is below."""
    messages = Messages(energy, reweighted=True)
    return [messages.sweep() for _ in range(sweeps)]
