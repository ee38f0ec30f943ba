"""Reduces a binary energy of any order to a pairwise one with the same minima (Ishikawa 2011; thesis §2.4.1.3)."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mrfreg.runtime.arrays import Array


class Reduction:
    """The energy is written as a polynomial, and each product of three or more variables gets auxiliary ones.

    Products that several cliques share are added up first, which lets opposite signs cancel.
    """

    def __init__(self, count: int, cliques: Sequence[Array]) -> None:
        """Each of `cliques` is (n, order): nodes, out of `count`."""
        by_degree, self._sources = defaultdict(list), defaultdict(list)
        for group, nodes in enumerate(cliques):
            for corner, bits in enumerate(itertools.product((False, True), repeat=nodes.shape[1])):
                if any(bits):
                    by_degree[sum(bits)].append(np.sort(nodes[:, list(bits)], 1))
                    self._sources[sum(bits)].append((group, corner))
        self._products = {degree: _distinct(np.concatenate(rows)) for degree, rows in by_degree.items()}
        self._count = count
        self._inner = {
            degree: np.stack([members[:, list(two)] for two in itertools.combinations(range(degree), 2)], 1)
            for degree, (members, _) in self._products.items()
            if degree > 1
        }
        self._edges, self._edge_of = _distinct(np.concatenate([p.reshape(-1, 2) for p in self._inner.values()]))

    def __call__(self, slopes: Array, tables: Sequence[Array]) -> tuple[Array, Array, Array]:
        """(slopes, edges, products) of Σ slopes[i] · x_i + Σ products[e] · x_i · x_j, up to a constant.

        Each of `tables` is (2, ..., 2, n). The auxiliary variables come after the given ones.
        """
        polynomials = [_coefficients(table) for table in tables]
        all_slopes, edges, products, inner = [slopes.astype(float)], [], [], []
        for degree, (members, which) in self._products.items():
            parts = [polynomials[group][corner] for group, corner in self._sources[degree]]
            factor = np.bincount(which, np.concatenate(parts), len(members))
            if degree == 1:
                all_slopes[0] += np.bincount(members[:, 0], factor, self._count)
                continue
            inner.append(np.repeat(factor if degree == 2 else np.maximum(factor, 0), self._inner[degree].shape[1]))
            for number in range(1, (degree + 1) // 2):
                # With S the sum of the variables, -Πx = min over w of w · (degree - 1 - S), and
                # Πx = Σ over pairs + min over the w_number of Σ w_number · (c · (2 · number - S) - 1).
                c = 1 if degree == 2 * number + 1 else 2
                used = (factor > 0) | ((factor < 0) & (number == 1))
                size, is_positive = np.abs(factor[used]), factor[used] > 0
                extra = sum(map(len, all_slopes)) + np.arange(len(size))
                all_slopes.append(size * np.where(is_positive, 2 * c * number - 1, degree - 1))
                edges.append(np.stack([members[used].ravel(), extra.repeat(degree)], 1))
                products.append(np.repeat(-size * np.where(is_positive, c, 1), degree))
        merged = np.bincount(self._edge_of, np.concatenate(inner), len(self._edges))
        return np.concatenate(all_slopes), np.concatenate([self._edges, *edges]), np.concatenate([merged, *products])


def _coefficients(table: Array) -> Array:
    """Row k is the factor of the product of the variables whose bits are set in k."""
    result = table.astype(float)
    for axis in range(table.ndim - 1):
        np.moveaxis(result, axis, 0)[1] -= np.moveaxis(result, axis, 0)[0]
    return result.reshape(-1, table.shape[-1])


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct rows, and which of them each row is. Far quicker than `np.unique` along an axis."""
    order = np.lexsort(rows.T[::-1])
    is_new = np.concatenate([[True], np.diff(rows[order], axis=0).any(1)])
    which = np.empty(len(rows), np.int64)
    which[order] = np.cumsum(is_new) - 1
    return rows[order[is_new]], which
