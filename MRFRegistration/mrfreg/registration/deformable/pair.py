"""The two scans as the deformable stages see them: the moving one pulled onto grids parallel to the fixed one."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.sampling import Warp, warp
from mrfreg.image.scan import Level, Scan, blur_to_match
from mrfreg.registration.constraints.contours import ContourPull, Contours
from mrfreg.registration.constraints.landmarks import PointPairs, Springs
from mrfreg.registration.constraints.prior import Prior
from mrfreg.registration.constraints.tissue import Tissue
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class Pair:
    """`matrix` is the linear stage's result."""

    fixed: Scan
    moving: Scan
    matrix: Array
    points: PointPairs | None = None
    tissue: Tissue = field(default_factory=Tissue)
    prior: Prior | None = None
    contours: Contours | None = None
    trust: Image | None = None
    """On the fixed scan, it multiplies each voxel's part in a measure. It is 0 where tissue has changed."""
    held: Image | None = None
    """On the same grid, it multiplies the stiffness."""
    first_costs: dict[object, Array] = field(default_factory=dict)
    """The label costs before any deformation: the survey's, which the labelling may share, and the latest others.

    They do not depend on the stiffness, and so serve again when it changes.
    """

    @cached_property
    def region(self) -> Grid:
        """The part of the fixed grid worth deforming: its anatomy, as far as the moving scan covers it."""
        points = self.fixed.anatomy_points
        covered = self.moving.grid.contains(map_points(self.matrix, points))
        points = points[covered] if covered.any() else points
        steered = [self.points.fixed] if self.points else []
        steered += [fixed.points for fixed, _ in self.contours.surfaces] if self.contours else []
        return self.fixed.grid.around(np.concatenate([points, *steered]), self.fixed.size_mm / 48)

    def levels(self, grid: Grid, voxel_mm: float) -> tuple[Level, Level]:
        """The fixed scan on `grid`, and the moving scan. Each is as blurred as the other's thick slices are."""
        on_fixed, on_moving = blur_to_match(self.fixed.grid, self.moving.grid, self.matrix)
        fixed = self.fixed.on(grid, np.maximum(voxel_mm, on_fixed))
        if self.trust:
            trust = resample(self.trust, Transform(), grid, outside=1.0).values
            fixed = replace(fixed, trust=trust if fixed.trust is None else trust * fixed.trust)
        return fixed, self.moving.level(voxel_mm, on_moving)

    def stiffness_at(self, nodes: Grid) -> Array | None:
        maps = [Tissue(stiffness=one).stiffness_at(nodes) for one in (self.tissue.stiffness, self.held) if one]
        return np.prod(np.array(maps), 0) if maps else None

    def guides(self, nodes: Grid, start: BSpline, weight: float, smoothness: float) -> list[Springs | ContourPull]:
        """The user's points and contours, as forces on the `nodes`."""
        found = list[Springs | ContourPull]()
        if self.points:
            found.append(Springs(self.points, self.matrix, nodes, weight, smoothness))
        for surfaces in self.contours.surfaces if self.contours else ():
            found.append(ContourPull(*surfaces, self.matrix, nodes, start, weight, smoothness))
        return found

    def pull(self, moving: Level, grid: Grid, displacement: Array, **more: Any) -> Array:
        """The moving level at the voxels of `grid`, displaced. `more` may give `warp` a `gradient` to fill."""
        return warp(moving.values, *self._to_index(moving, grid), displacement, **more)

    def puller(self, moving: Level, grid: Grid) -> Warp:
        return Warp(moving.values, *self._to_index(moving, grid), grid.shape)

    def overlap(self, fixed: Level, moving: Level, spline: BSpline) -> Array:
        """The fixed voxels at which both scans have usable data."""
        return np.asarray(fixed.usable & self.covered(moving, fixed.grid, spline.on(fixed.grid)))

    def covered(self, moving: Level, grid: Grid, displacement: Array) -> Array:
        """The displaced voxels of a grid at which the moving scan has usable data."""
        return warp(moving.usable.astype(np.float32), *self._to_index(moving, grid), displacement, outside=0.0) > 0.5

    def _to_index(self, moving: Level, grid: Grid) -> tuple[Array, Array]:
        to_index = moving.grid.inverse @ self.matrix
        return to_index @ grid.matrix, to_index[:3, :3] @ grid.axes
