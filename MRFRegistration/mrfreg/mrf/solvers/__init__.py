"""One module for each solver.

Each has `solve(energy, start) -> labels`, never worse than `start`, and `HIGHER_ORDER`: whether it takes cliques.
"""

from collections.abc import Callable
from importlib import import_module

from mrfreg.mrf.energy import Energy
from mrfreg.runtime.arrays import Array

Solver = Callable[[Energy, Array], Array]


def solver_named(name: str) -> Solver:
    solve: Solver = import_module(f"{__name__}.{name}").solve
    return solve


def takes_cliques(name: str) -> bool:
    return bool(import_module(f"{__name__}.{name}").HIGHER_ORDER)
