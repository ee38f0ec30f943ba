"""Two frames, and how well a flow matches them pixel by pixel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfreg.image.grid import Grid
from mrfreg.image.sampling import warp
from mrfreg.image.scan import Scan
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array

_WORST = 0.12


class _WholePair(Pair):
    @cached_property
    def region(self) -> Grid:
        """A picture's dark parts are not empty space."""
        return self.fixed.grid


@dataclass(frozen=True, eq=False)
class Frames:
    """Colours (rows, columns, 3) on one unit range."""

    first: Array
    second: Array
    pair: Pair

    @staticmethod
    def of(first: Array, second: Array) -> "Frames":
        low, high = min(first.min(), second.min()), max(first.max(), second.max())
        first, second = ((frame - low) / (high - low) for frame in (first, second))
        grid = Grid((1, *first.shape[:2]), np.eye(4)[:, [2, 1, 0, 3]])
        scans = [Scan(grid, frame.mean(-1)[None]) for frame in (first, second)]
        return Frames(first, second, _WholePair(scans[0], scans[1], np.eye(4)))

    @property
    def grid(self) -> Grid:
        return self.pair.fixed.grid

    def pulled(self, flow: Array) -> Array:
        """The second frame's colours at the first one's pixels."""
        displacement = np.concatenate([flow[:1] * 0, flow], dtype=np.float32)[:, None]
        channels = np.ascontiguousarray(np.moveaxis(self.second, -1, 0))[:, None]
        return np.stack([warp(channel, np.eye(4), np.eye(3), displacement)[0] for channel in channels], -1)

    def mismatch(self, flow: Array) -> Array:
        """From 0 to 1: of colour, and of its gradient, which bears a change of light."""
        difference = self.pulled(flow) - self.first
        slopes = sum(np.abs(np.gradient(difference, axis=axis)) for axis in (0, 1))
        return np.asarray(np.minimum((np.abs(difference) + 2 * slopes).mean(-1) / _WORST, 1))

    def landings(self, flow: Array) -> tuple[Array, Array]:
        """The second frame's pixel, as a flat index, that each pixel goes to; and whether it stays in the picture."""
        places = np.rint(np.indices(flow.shape[1:]) + flow).astype(int)
        inside = ((places >= 0) & (places < np.reshape(flow.shape[1:], (2, 1, 1)))).all(0)
        return np.asarray(np.ravel_multi_index(tuple(places), flow.shape[1:], "clip")), np.asarray(inside)

    def hidden(self, flow: Array, layers: Array) -> Array:
        """Where two layers land on one place, the one that matches better is on top and the other is occluded."""
        from scipy.ndimage import uniform_filter

        (landings, inside), cost = self.landings(flow), uniform_filter(self.mismatch(flow), 3).ravel()
        order, top = np.argsort(-cost), np.zeros(cost.size, int)
        top[landings.ravel()[order]] = order
        rival = top[landings]
        apart = np.linalg.norm(flow.reshape(2, -1)[:, rival] - flow, axis=0) > 1
        return np.asarray(~inside | (apart & (layers.ravel()[rival] != layers)))
