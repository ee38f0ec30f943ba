"""Motion layers: superpixels clustered by affine motion, and then borders settled pixel by pixel (thesis §4.3.2)."""

import numpy as np

from mrfreg.mrf.energy import Energy, grid_edges
from mrfreg.mrf.moves import Moves
from mrfreg.mrf.solvers import expansion
from mrfreg.optical_flow.frames import Frames
from mrfreg.runtime.arrays import Array

_SUPERPIXEL, _MOST_LAYERS = 150, 24
_TOLERANCE, _LEAST_GAIN = 1.0, 0.001
"""A motion explains a superpixel to within so many pixels, and a layer must explain this share of the frame anew."""
_BAND = 20
"""How many pixels a layer may grow by."""
_BORDER, _UNSEEN = 0.6, 0.4
"""The costs of a pixel of border on even colour, and of a pixel that the second frame does not show."""


class _Potts(Energy):
    def __init__(self, unary: Array, edges: Array, weights: Array) -> None:
        super().__init__(unary, edges)
        self._weights = weights

    def pair_costs(self, first: Array, second: Array) -> Array:
        return np.asarray(self._weights * (first != second))

    def pair_tables(self, edges: Array) -> Array:
        return np.asarray(self._weights[edges, None, None] * (1 - np.eye(self.unary.shape[1])))


def clustered(frames: Frames, flow: Array) -> Array:
    """The layer of each pixel."""
    from skimage.segmentation import slic

    segments = slic(frames.first, max(flow[0].size // _SUPERPIXEL, 4), start_label=0)
    flat, lifted, moves = segments.ravel(), _lifted(flow), flow.reshape(2, -1).T
    sizes, trust = np.bincount(flat), 1.05 - frames.mismatch(flow).ravel()
    products = (lifted[:, :, None] * np.c_[lifted, moves][:, None]).reshape(len(flat), -1) * trust[:, None]
    moments = np.transpose([np.bincount(flat, part) for part in products.T]).reshape(-1, 3, 5)
    centres = moments[:, 2] / moments[:, 2, 2:3]

    def misses(members: Array) -> Array:
        """Of each superpixel's mean motion, under the affine motions fitted to the rows of `members`."""
        sums = np.tensordot(members, moments, 1)
        motions = np.linalg.solve(sums[..., :3] + np.diag([1e-2, 1e-2, 1e-6]), sums[..., 3:])
        return np.asarray(
            np.minimum(np.linalg.norm(centres[:, :3] @ motions - centres[:, 3:], axis=-1) / _TOLERANCE, 1.5)
        )

    seeds = np.arange(0, len(sizes), 1 + len(sizes) // 1500)
    nearby = np.linalg.norm(centres[seeds, None, :2] - centres[:, :2], axis=-1) < 4 * _SUPERPIXEL**0.5 / 100
    costs = np.linalg.norm(centres[seeds, None, 3:] - centres[:, 3:], axis=-1) / _TOLERANCE
    for within in (nearby, nearby, True, True):
        costs = misses(((costs < 0.5) & within) + 1e-9)
    chosen, left = list[int](), np.full(len(sizes), 1.5)
    while len(chosen) < _MOST_LAYERS:
        gains = np.maximum(left - costs, 0) @ sizes / sizes.sum()
        if chosen and gains.max() < _LEAST_GAIN:
            break
        chosen.append(int(gains.argmax()))
        left = np.minimum(left, costs[chosen[-1]])
    ends = np.sort(flat[grid_edges(segments.shape)], 1)
    keys, lengths = np.unique(ends[ends[:, 0] != ends[:, 1]] @ (len(sizes), 1), return_counts=True)
    energy = _Potts(costs[chosen].T * sizes[:, None], np.transpose(divmod(keys, len(sizes))), 1.0 * lengths)
    return _renumbered(expansion.solve(energy, energy.unary.argmin(1))[segments])


def extended(flow: Array, layers: Array, layer: int) -> Array:
    """A layer's flow everywhere. Near its border, where it mixes with the neighbour's, and beyond, it is continued."""
    from scipy import ndimage

    in_layer, lifted = layers == layer, _lifted(flow)
    core = ndimage.binary_erosion(in_layer, iterations=2, border_value=1)
    core = core if core.sum() > 0.2 * in_layer.sum() else in_layer
    places, moves = lifted[core.ravel()], flow[:, core].T
    weights = np.ones((len(places), 1))
    for _ in range(4):
        motion = np.linalg.solve(
            (places * weights).T @ places + np.diag([1e-2, 1e-2, 1e-6]), (places * weights).T @ moves
        )
        weights = 1 / (0.3 + np.linalg.norm(places @ motion - moves, axis=1, keepdims=True))
    affine = (lifted @ motion).T.reshape(flow.shape)
    core &= (apart := np.linalg.norm(flow - affine, axis=0)) <= max(2 * _TOLERANCE, float(np.median(apart[core])))
    nearest = ndimage.distance_transform_edt(~core, return_distances=False, return_indices=True)
    return np.asarray(affine + (flow - affine)[:, *nearest], np.float32)


def settled(frames: Frames, flow: Array, layers: Array) -> tuple[Array, Array]:
    """Gives each pixel near a border to the layer that matches it best, cutting along edges of colour."""
    from scipy import ndimage

    flows = np.array([extended(flow, layers, layer) for layer in range(layers.max() + 1)])
    is_hidden = frames.hidden(np.take_along_axis(flows, layers[None, None], 0)[0], layers)
    unary = np.empty((layers.size, len(flows)), np.float32)
    near = [ndimage.maximum_filter(layers == layer, 2 * _BAND + 1).ravel() for layer in range(len(flows))]
    for layer, layer_flow in enumerate(flows):
        unseen = ~frames.landings(layer_flow)[1] | (is_hidden & (layers == layer))
        unary[:, layer] = np.where(unseen, _UNSEEN, frames.mismatch(layer_flow)).ravel()
    edges, colours = grid_edges(layers.shape), ndimage.gaussian_filter(frames.first, (0.5, 0.5, 0)).reshape(-1, 3)
    steps = np.linalg.norm(colours[edges[:, 0]] - colours[edges[:, 1]], axis=1)
    weights, labels = _BORDER * (0.15 + np.exp(-steps / (2 * steps.mean() + 1e-9))), layers.ravel().copy()
    for layer in range(len(flows)):
        inner = near[layer][edges].all(1)
        part = _Potts(unary[near[layer]], (np.cumsum(near[layer]) - 1)[edges[inner]], weights[inner])
        labels[near[layer]] = Moves(part).fuse(labels[near[layer]], np.full(len(part.unary), layer))
    layers = labels.reshape(layers.shape)
    return np.take_along_axis(flows, layers[None, None], 0)[0], _renumbered(layers)


def _lifted(flow: Array) -> Array:
    """Each pixel's place in hundreds of pixels, and 1."""
    return np.asarray(np.c_[np.indices(flow.shape[1:]).reshape(2, -1).T / 100, np.ones(flow[0].size)])


def _renumbered(layers: Array) -> Array:
    return np.unique(layers, return_inverse=True)[1].reshape(layers.shape)
