"""How firmly an energy holds each node to its label (thesis §4.3.1)."""

import numpy as np

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.messages import Messages
from mrfreg.runtime.arrays import Array


def min_marginals(energy: Energy, sweeps: int = 3) -> Array:
    """By how much the least energy rises when a node is held to a label, as (nodes, labels).

    These are max-product beliefs. Once they have converged they are exact on a graph without loops; loops count some
    evidence twice, and so overstate them.
    """
    messages = Messages(energy)
    messages.sweep(sweeps - 1)
    return messages.beliefs()


def confidence(rises: Array, temperature: float | Array = 1.0) -> Array:
    """Eq. 4.13: each label's share of its node's probability."""
    weights = np.exp(-np.minimum((rises - rises.min(1, keepdims=True)) / temperature, 60))
    return np.asarray(weights / weights.sum(1, keepdims=True))


def covariance(shares: Array, vectors: Array) -> tuple[Array, Array]:
    """The mean (nodes, 3) and covariance (nodes, 3, 3) of the labels' `vectors` (labels, 3) under their `shares`."""
    mean = shares @ vectors
    second = (shares @ np.einsum("li,lj->lij", vectors, vectors).reshape(-1, 9)).reshape(-1, 3, 3)
    return mean, second - mean[:, :, None] * mean[:, None]
