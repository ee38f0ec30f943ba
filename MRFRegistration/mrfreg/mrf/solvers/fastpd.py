"""FastPD (Komodakis, Tziritas and Paragios 2008): expansion moves as a primal-dual scheme.

Each edge hands a part of its cost to its two ends, for each label: the balance variables. A node's height for a label
is its unary cost plus those parts. A move's maximum flow changes the balance so that as many nodes as possible are
lowest at their own label. The balance is kept, so the label's next move starts almost solved.

Where an edge breaks the triangle inequality, the move overprices the two labellings that split it, as in their PD3a.
The energy still never rises.
"""

import numpy as np

from mrfreg.errors import InputError
from mrfreg.mrf.energy import Energy
from mrfreg.mrf.network import Network
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.progress import checkpoint

HIGHER_ORDER = False


def solve(energy: Energy, start: Array, sweeps: int = 2, tolerance: float = 0.003) -> Array:
    """A move must gain, for each node that it changes, the `tolerance` times the usual range of a node's costs.

    Without that, flow wanders for a long time through regions where no label is better than another.
    """
    if energy.cliques:
        raise InputError("FastPD needs a pairwise energy: use expansion, swap, fusion or icm.")
    labels, edges, unary = start.astype(np.int64), energy.edges, np.ascontiguousarray(energy.unary.T)
    network, ends = Network(len(labels), edges), labels[edges.T].copy()
    heights = unary[labels, np.arange(len(labels))]
    now = np.array(energy.pair_costs(*ends), np.float32)
    held, balance = now / 2, np.zeros((len(unary), len(edges)), np.float32)
    capacity, proposed = np.empty((len(edges), 2), np.float32), np.empty(len(edges), np.int64)
    slack = np.float32(tolerance * np.ptp(unary, axis=0).mean())
    for _ in range(sweeps):
        moved = 0
        for label in range(len(unary)):
            checkpoint()
            proposed.fill(label)
            splits = (proposed, ends[1]), (ends[0], proposed), (proposed, proposed)
            first, second, both = (np.asarray(energy.pair_costs(*split), np.float32) for split in splits)
            supply = heights - unary[label] - slack
            _pre_edit(edges, first, second, both, now, held, balance[label], supply, capacity)
            balance[label] += capacity[:, 0]
            takes = network.push(supply, capacity) & (labels != label)
            balance[label] -= capacity[:, 0]
            if takes.any():
                _post_edit(edges, label, takes, first, second, both, now, held, balance, ends)
                labels[takes], heights[takes], moved = label, unary[label, takes], moved + 1
        if not moved:
            break
    return labels


@kernel
def _pre_edit(
    edges: Array, first: Array, second: Array, both: Array, now: Array, held: Array, balance: Array, supply: Array,
    capacity: Array,
) -> None:  # fmt: skip
    """Brings the balance to where no capacity is negative, and adds to `supply` each node's drop in height.

    An edge costs `now`, of which its second end has `held`. It would cost `first`, `second` or `both` if those ends
    took the label; of `both` the first end has half, plus the `balance`.
    """
    zero, half = np.float32(0), np.float32(0.5)
    for edge in range(len(edges)):
        excess = first[edge] + second[edge] - now[edge] - both[edge]
        even = first[edge] - held[edge] - half * both[edge]
        onward = min(max(even - balance[edge], min(excess, zero)), max(excess, zero))
        balance[edge] = even - onward
        capacity[edge, 0], capacity[edge, 1] = max(onward, zero), max(excess - onward, zero)
        supply[np.uint64(edges[edge, 0])] += now[edge] - held[edge] - half * both[edge] - balance[edge]
        supply[np.uint64(edges[edge, 1])] += held[edge] - half * both[edge] + balance[edge]


@kernel
def _post_edit(
    edges: Array, label: int, takes: Array, first: Array, second: Array, both: Array, now: Array, held: Array,
    balance: Array, ends: Array,
) -> None:  # fmt: skip
    """Has the ends of each edge share exactly its new cost, and notes the balance of the labels they give up."""
    for edge in range(len(edges)):
        first_takes, second_takes = takes[np.uint64(edges[edge, 0])], takes[np.uint64(edges[edge, 1])]
        half = np.float32(0.5) * both[edge]
        if first_takes:
            balance[ends[0, edge], edge], ends[0, edge] = now[edge] - held[edge] - half, label
            now[edge] = first[edge]
        if second_takes:
            balance[ends[1, edge], edge], ends[1, edge] = half - held[edge], label
            now[edge], held[edge] = both[edge] if first_takes else second[edge], half - balance[label, edge]
