"""Learns a deformation prior from example registrations to one fixed scan (thesis §4.1.4)."""

from collections.abc import Iterable

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid
from mrfreg.image.scan import Scan
from mrfreg.mrf.energy import grid_edges, soft_minimum
from mrfreg.registration.constraints.prior import Prior, surprise, unexplained
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import checkpoint
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.transform import Transform

FEWEST_EXAMPLES, MOST_EXAMPLES, MOST_NODES = 3, 1000, 100_000
_COMPONENTS, _EXAMPLES_EACH, _ROUNDS = 3, 6, 15
_CLUSTER_SIZE, _MOST_CLUSTERS, _FAR_LINKS = 60, 200, 2
_CLEAR, _MOST_MODES = 3.0, 8
_FLOOR = 0.04
"""No spread is taken to be under this share of the grid spacing."""


def learn(fixed: Scan, examples: Iterable[Transform], spacing_mm: float | None = None) -> Prior:
    nodes = _nodes(fixed, spacing_mm)
    deformations = [_coefficients(example, nodes, number) for number, example in enumerate(examples, 1)]
    if not FEWEST_EXAMPLES <= len(deformations) <= MOST_EXAMPLES:
        raise InputError(f"A prior needs from {FEWEST_EXAMPLES} to {MOST_EXAMPLES} examples, not {len(deformations)}.")
    samples, floor = np.stack(deformations, 1), (_FLOOR * nodes.spacing_mm[nodes.non_singleton_axes].mean()) ** 2
    clusters = _clusters(samples)
    edges = _graph(clusters, nodes.shape)
    apart = (samples - samples.mean(1, keepdims=True)).transpose(1, 0, 2)
    modes, squares = _modes(apart), np.zeros(len(edges))
    for left in unexplained(apart, modes):
        squares += ((left[edges[:, 0]] - left[edges[:, 1]]) ** 2).sum(1)
    variances = squares / (len(deformations) - 1 - len(modes)) / nodes.non_singleton_axes.sum() + floor
    mixtures = _mixtures(samples, floor, int(nodes.non_singleton_axes.sum()))
    return Prior(fixed.grid, nodes, *mixtures, modes, clusters, edges, variances)


def _nodes(fixed: Scan, spacing_mm: float | None) -> Grid:
    region = fixed.grid.around(fixed.anatomy_points, fixed.size_mm / 48)
    spacing_mm = fixed.size_mm / (24 if fixed.grid.is_flat else 16) if spacing_mm is None else spacing_mm
    if not 0 < spacing_mm < region.extent_mm.max() or np.prod(region.extent_mm / spacing_mm + 1) > MOST_NODES:
        raise InputError(f"The grid spacing must lie within the scan, and give at most {MOST_NODES:,} control points.")
    return control_grid(region, spacing_mm)


def _coefficients(example: Transform, nodes: Grid, number: int) -> Array:
    """The example's deformation (nodes, 3), without its linear part."""
    checkpoint()
    if not example.deformation:
        raise InputError(f"Example {number} is linear: a prior is learned from deformable registrations.")
    if example.deformation.grid.contains(nodes.lattice(5)).mean() < 0.2:
        raise InputError(f"Example {number} does not cover the fixed scan: it must be a registration to that scan.")
    return (
        BSpline.through(nodes, Transform(deformation=example.deformation).displacement(nodes))
        .coefficients.reshape(3, -1)
        .T
    )


def _modes(apart: Array) -> Array:
    """The principal components of `apart` (examples, nodes, 3) that stand clear of the rest."""
    _, sizes, directions = np.linalg.svd(apart.reshape(len(apart), -1), full_matrices=False)
    count = min(int((sizes > max(_CLEAR * np.median(sizes), 0.02 * sizes[0])).sum()), _MOST_MODES)
    modes = sizes[:count, None] * directions[:count] / np.sqrt(len(apart) - 1)
    return np.asarray(modes.reshape(count, *apart.shape[1:]))


def _mixtures(samples: Array, floor: float, dimension: int) -> tuple[Array, Array, Array]:
    """For each node's `samples` (nodes, examples, 3), as many Gaussians as the Bayesian information criterion picks."""
    count, examples, _ = samples.shape
    most = min(_COMPONENTS, max(examples // _EXAMPLES_EACH, 1))
    mixtures = np.zeros((count, most)), np.zeros((count, most, 3)), np.tile(np.eye(3), (count, most, 1, 1))
    least = np.full(count, np.inf)
    for components in range(1, most + 1):
        fit = _expectation_maximisation(samples, components, floor)
        unknowns = components * (dimension + 1) * (dimension + 2) / 2
        score = 2 * soft_minimum(surprise(samples, *fit), 1, 1.0).sum(1) + unknowns * np.log(examples)
        for kept, part in zip(mixtures, fit, strict=True):
            kept[score < least, :components] = part[score < least]
        least = np.minimum(score, least)
    return mixtures


def _expectation_maximisation(samples: Array, components: int, floor: float) -> tuple[Array, Array, Array]:
    """Starts from equal runs of the examples along each node's main direction."""
    centred = samples - samples.mean(1, keepdims=True)
    along = np.einsum("nei,ni->ne", centred, np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)[1][..., -1])
    runs = along.argsort(1).argsort(1) * components // samples.shape[1]
    belongs = (runs[:, None] == np.arange(components)[:, None]).astype(float)
    for _ in range(_ROUNDS if components > 1 else 1):
        checkpoint()
        counts = belongs.sum(2) + 1e-9
        means = belongs @ samples / counts[..., None]
        apart = samples[:, None] - means[:, :, None]
        scatter = (belongs[..., None] * apart).transpose(0, 1, 3, 2) @ apart
        fit = counts / samples.shape[1], means, scatter / np.maximum(counts - 1, 1)[..., None, None] + floor * np.eye(3)
        costs = surprise(samples, *fit)
        belongs = np.exp(soft_minimum(costs, 1, 1.0)[:, None] - costs)
    return fit


def _clusters(samples: Array) -> Array:
    """Groups the nodes that move together from example to example, by k-means."""
    from scipy.cluster.vq import kmeans, vq

    tracks = (samples - samples.mean(1, keepdims=True)).reshape(len(samples), -1).astype(float)
    count = int(np.clip(len(tracks) // _CLUSTER_SIZE, 1, _MOST_CLUSTERS))
    first = tracks[np.random.default_rng(0).permutation(len(tracks))[:count]]
    return np.asarray(vq(tracks, kmeans(tracks, first, thresh=1e-3 * tracks.std() + 1e-12)[0])[0], np.int64)


def _graph(clusters: Array, shape: tuple[int, ...]) -> Array:
    """Joins neighbours within a cluster, and each node to a few of its cluster wherever they lie."""
    random, edges = np.random.default_rng(0), [grid_edges(shape)]
    for _ in range(_FAR_LINKS):
        order = np.lexsort([random.random(len(clusters)), clusters])
        edges.append(np.sort(np.stack([order[:-1], order[1:]], 1)))
    every = np.unique(np.concatenate(edges), axis=0)
    return np.asarray(every[clusters[every[:, 0]] == clusters[every[:, 1]]])
