"""Max-product belief propagation (thesis §2.3), on costs and so as min-sum. Exact on a graph without loops."""

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.messages import Messages
from mrfreg.runtime.arrays import Array

HIGHER_ORDER = False


def solve(energy: Energy, start: Array, sweeps: int = 3) -> Array:
    messages = Messages(energy)
    messages.sweep(sweeps)
    return messages.decoded(start)
