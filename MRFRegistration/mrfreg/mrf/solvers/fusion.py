"""Fusion moves (thesis eq. 2.11) over a few varied labellings, in place of one move for every label."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mrfreg.mrf.energy import Energy
from mrfreg.mrf.moves import Moves, Proposal
from mrfreg.runtime.arrays import Array

HIGHER_ORDER = True
_FAVOURITES, _BORROWINGS, _BLURS = 3, 6, 4


def solve(energy: Energy, start: Array, sweeps: int = 3) -> Array:
    return Moves(energy).sweep(start, _proposals(energy), sweeps)


def _proposals(energy: Energy) -> Iterator[Proposal]:
    """The labels that a neighbourhood likes best, those that each node does, and those of its neighbours."""
    from scipy.sparse import coo_array, eye_array

    count = len(energy.unary)
    rings = [(terms.nodes.ravel(), np.roll(terms.nodes, 1, 1).ravel()) for terms in energy.factors()]
    centre, beside = np.concatenate([np.zeros((2, 0), int), *rings], 1)
    links = (coo_array((np.ones(len(centre)), (centre, beside)), (count, count)) + eye_array(count)).astype(np.float32)
    costs, blurred = energy.unary, []
    for _ in range(_BLURS):
        costs = (links + links.T) @ costs
        blurred.append(costs.argmin(1))
    for liked in blurred[::-1]:
        yield partial(_fixed, liked)
    for favourite in np.argsort(energy.unary, 1)[:, :_FAVOURITES].T:
        yield partial(_fixed, favourite)
    random = np.random.default_rng(0)
    for number in range(_BORROWINGS):
        lender, order = np.arange(count), random.permutation(len(centre))
        borrowers, lenders = (centre, beside) if number % 2 else (beside, centre)
        lender[borrowers[order]] = lenders[order]
        yield partial(np.take, indices=lender)


def _fixed(proposal: Array, current: Array) -> Array:
    return proposal
