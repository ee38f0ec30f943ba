"""What every regulariser offers to the labelling."""

from collections.abc import Callable
from dataclasses import dataclass

from mrfreg.mrf.vectors import Differences
from mrfreg.runtime.arrays import Array


@dataclass(frozen=True)
class Regularizer:
    terms: Callable[[Array], Differences]
    """Of the displacement so far (*nodes, 3): differences in millimetres, each of weight 1."""
    order: int = 2
    composes: bool = False
    """Whether an update is composed with the deformation so far, and not added to it."""
    momentum: float = 0.0
    """The share of the last update to try on top of each new one, where the terms let a labelling only creep."""
