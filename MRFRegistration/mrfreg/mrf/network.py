"""A maximum flow that leaves its residual capacities in place, as FastPD needs and PyMaxflow does not.

It follows Boykov and Kolmogorov (2004), with only the source's search tree. A warm start leaves few nodes joined to
the source, and the rest of the graph is then never visited.
"""

import numpy as np

from mrfreg.mrf.energy import by_node
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import helper, kernel

_FREE, _ROOT, _ORPHAN = -1, -2, -3
_FAR = 1 << 30


class Network:
    """Edge e = (p, q) has arc 2e from p to q, and arc 2e + 1 back."""

    def __init__(self, count: int, edges: Array) -> None:
        self._bounds, self._arcs = (part.astype(np.int32) for part in by_node(edges.ravel(), count))
        self._heads = edges[:, ::-1].astype(np.int32).ravel()

    def push(self, supply: Array, capacity: Array) -> Array:
        """Sends all the flow it can, and returns which nodes the source still reaches.

        A node's `supply` is its capacity from the source, or if negative to the sink. `capacity` is (edges, 2).
        Both are float32, and are left holding the residuals.
        """
        return np.asarray(_push(self._bounds, self._arcs, self._heads, supply, capacity.reshape(-1)) != _FREE)


@helper
def _augment(end: int, heads: Array, parent: Array, supply: Array, capacity: Array, orphans: Array) -> int:
    """Sends flow from the root down to `end`. Lists the nodes that it cuts off, and returns how many."""
    flow, node, count = -supply[end], end, 0
    while parent[node] != _ROOT:
        flow, node = min(flow, capacity[parent[node] ^ 1]), heads[parent[node]]
    flow = min(flow, supply[node])
    supply[end] += flow
    node = end
    while parent[node] != _ROOT:
        up = parent[node]
        capacity[up] += flow
        capacity[up ^ 1] -= flow
        if capacity[up ^ 1] <= 0:
            parent[node], orphans[count], count = _ORPHAN, node, count + 1
        node = heads[up]
    supply[node] -= flow
    if supply[node] <= 0:
        parent[node], orphans[count], count = _ORPHAN, node, count + 1
    return count


@helper
def _depth(start: int, heads: Array, parent: Array, depth: Array, seen: Array, now: int) -> int:
    """The steps up to a root, which are noted along the way; _FAR if the way leads to an orphan."""
    node, steps = start, 0
    while seen[node] != now and parent[node] >= 0:
        node, steps = heads[parent[node]], steps + 1
    if seen[node] != now:
        if parent[node] != _ROOT:
            return _FAR
        seen[node], depth[node] = now, 0
    total = steps + depth[node]
    node = start
    for step in range(steps):
        seen[node], depth[node] = now, total - step
        node = heads[parent[node]]
    return total  # type: ignore[no-any-return]


@kernel
def _push(bounds: Array, arcs: Array, heads: Array, supply: Array, capacity: Array) -> Array:
    """Returns each node's arc to its parent in the final tree."""
    count = len(supply)
    parent, orphans = np.full(count, _FREE, np.int32), np.empty(count, np.int32)
    depth, seen, now = np.zeros(count, np.int32), np.zeros(count, np.int32), 0
    queue, is_queued, first, last = np.empty(count, np.int32), np.zeros(count, np.bool_), 0, 0
    for node in range(count):
        if supply[node] > 0:
            parent[node], is_queued[node], queue[last], last = _ROOT, True, node, last + 1
    while first < last:
        node, first = queue[first % count], first + 1
        is_queued[node] = False
        for place in range(bounds[node], bounds[node + 1]):
            arc = arcs[place]
            reached = heads[arc]
            if parent[node] == _FREE or capacity[arc] <= 0 or parent[reached] != _FREE:
                continue
            parent[reached] = arc ^ 1
            if not is_queued[reached]:
                is_queued[reached], queue[last % count], last = True, reached, last + 1
            while supply[reached] < 0 and parent[reached] != _FREE:
                waiting, now = _augment(reached, heads, parent, supply, capacity, orphans), now + 1
                while waiting:
                    waiting -= 1
                    orphan, new_parent, least = orphans[waiting], _FREE, _FAR
                    for other in range(bounds[orphan], bounds[orphan + 1]):
                        up = arcs[other]
                        if capacity[up ^ 1] > 0 and parent[heads[up]] != _FREE:
                            steps = _depth(heads[up], heads, parent, depth, seen, now)
                            if steps < least:
                                new_parent, least = up, steps
                    parent[orphan] = new_parent
                    for other in range(bounds[orphan], bounds[orphan + 1] if new_parent == _FREE else 0):
                        out = arcs[other]
                        beside = heads[out]
                        if parent[beside] == out ^ 1:
                            parent[beside], orphans[waiting], waiting = _ORPHAN, beside, waiting + 1
                        if capacity[out ^ 1] > 0 and parent[beside] != _FREE and not is_queued[beside]:
                            is_queued[beside], queue[last % count], last = True, beside, last + 1
    return parent
