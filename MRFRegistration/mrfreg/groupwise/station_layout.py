"""How MR stations lie along the body, and how far each is trusted from place to place."""

import itertools

import numpy as np

from mrfreg.errors import InputError
from mrfreg.groupwise.members import check_alike, ordinal
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.output_grids import MOST_VOXELS
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform


class Layout:
    """The direction and order of the stations, from their geometry, and the grid that holds them all."""

    def __init__(self, grids: list[Grid]) -> None:
        check_alike(grids)
        first, self._grids = grids[0], grids
        boxes = np.array([map_points(first.inverse, grid.corners) for grid in grids])
        lows, highs = boxes.min(1), boxes.max(1)
        axis = int(np.argmax(np.ptp(lows + highs, axis=0) * first.spacing_mm))
        self.order: list[int] = np.argsort((lows + highs)[:, axis], kind="stable").tolist()
        for before, after in itertools.pairwise(self.order):
            names = f"The {ordinal(before + 1)} and the {ordinal(after + 1)} image"
            shared = np.minimum(highs[before], highs[after]) - np.maximum(lows[before], lows[after])
            if (shared[first.non_singleton_axes] < 1.5).any():
                raise InputError(f"{names} are next in line but do not overlap, as their headers place them.")
            if min(lows[after, axis] - lows[before, axis], highs[after, axis] - highs[before, axis]) < 0.5:
                raise InputError(f"{names} cover the same stretch: stations must follow one another along one line.")
        step = np.where(first.non_singleton_axes, np.min([grid.spacing_mm for grid in grids], 0) / first.spacing_mm, 1)
        low, high = (np.rint(end / step) * step * first.non_singleton_axes for end in (lows.min(0), highs.max(0)))
        if np.prod((high - low) / step + 1) > MOST_VOXELS:
            raise InputError(f"The stitched volume would be past the limit of {MOST_VOXELS:,} voxels.")
        self.grid, self._direction = first.window(low, np.rint((high - low) / step) + 1, step), first.axes[:, axis]

    def weight(self, number: int, transform: Transform, grid: Grid) -> Array:
        """The distance to the station's nearest cut edge, and 0 beyond it. Normalised, it is the linear h."""
        station = self._grids[number]
        axis = int(np.argmax(np.abs(self._direction @ station.axes)))
        ramp = (np.arange(station.shape[axis], dtype=np.float32) + 0.5) * np.float32(station.spacing_mm[axis])
        edges = self._at_cut_edges(number, ramp, ramp[::-1])
        line = np.min(edges, 0).reshape([-1 if n == axis else 1 for n in range(3)])
        return resample(Image(np.broadcast_to(line, station.shape), station), transform, grid).values

    def shares(self, nodes: Grid) -> Array:
        """A station is taken to be true as far as it has weight, so away from the overlaps none of them bends."""
        index = np.clip(map_points(self.grid.inverse, nodes.points()), 0, np.array(self.grid.shape) - 1)
        along = map_points(self.grid.matrix, index) @ self._direction
        weights = []
        for number, station in enumerate(self._grids):
            ends = np.sort(station.corners @ self._direction)
            edges = self._at_cut_edges(number, along - ends[:4].mean(), ends[4:].mean() - along)
            weights.append(np.maximum(np.min(edges, 0), 1e-9))
        return np.asarray(weights / np.sum(weights, 0), np.float32)

    def _at_cut_edges(self, number: int, from_start: Array, from_end: Array) -> list[Array]:
        """Those of a station's two distances that lead to a neighbour."""
        if number == self.order[0]:
            return [from_end]
        return [from_start] if number == self.order[-1] else [from_start, from_end]
