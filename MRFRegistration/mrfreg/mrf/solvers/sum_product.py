"""Sum-product belief propagation (thesis §2.3). It seeks each node's likeliest label, and not the least energy."""

import numpy as np

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.marginals import confidence
from mrfreg.mrf.messages import Messages
from mrfreg.runtime.arrays import Array

HIGHER_ORDER = False
_WARMTH = 0.02
"""The temperature of `solve`, as a share of the usual range of a node's costs."""


def solve(energy: Energy, start: Array, sweeps: int = 3) -> Array:
    temperature = _WARMTH * float(np.ptp(energy.unary, axis=1).mean()) + 1e-9
    labels = marginals(energy, temperature, sweeps).argmax(1)
    return labels if energy(labels) <= energy(start) else start


def marginals(energy: Energy, temperature: float = 1.0, sweeps: int = 3) -> Array:
    """Each label's probability (nodes, labels) under exp(-energy / temperature). Exact without loops."""
    messages = Messages(energy, temperature=temperature)
    messages.sweep(sweeps - 1)
    return confidence(messages.beliefs(), temperature)
