"""The map from fixed points to moving points."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.parallel import run_slabs
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.deformation import Deformation
from mrfreg.transforms.field import DisplacementField
from mrfreg.transforms.plain import PlainTransform


@dataclass(frozen=True, eq=False)
class Transform:
    """T(p) = matrix · (p + displacement(p)) in LPS millimetres, as in ITK."""

    matrix: Array = field(default_factory=lambda: np.eye(4))
    deformation: Deformation | None = None

    @staticmethod
    def of(plain: PlainTransform) -> "Transform":
        if plain.field:
            return Transform(plain.matrix, DisplacementField.of_image(plain.field))
        return Transform(plain.matrix, BSpline.of_plain(plain) if plain.coefficients else None)

    def plain(self) -> PlainTransform:
        return self.deformation.plain(self.matrix) if self.deformation else PlainTransform(self.matrix)

    @property
    def is_planar(self) -> bool:
        """Whether it could be a transform between 2D images, which lie in the plane S = 0."""
        return bool(np.allclose(self.matrix[2], (0, 0, 1, 0))) and (
            not self.deformation or self.deformation.grid.is_flat
        )

    def digest(self) -> str:
        """A fingerprint that survives saving and loading: where a few points go, to a hundredth of a millimetre."""
        grid = self.deformation.grid if self.deformation else Grid((100, 100, 100), np.eye(4))
        probes = map_points(grid.matrix, np.random.default_rng(0).random((16, 3)) * (np.array(grid.shape) - 1))
        return hashlib.sha256(np.rint(100 * self.to_moving(probes)).astype("<i8").tobytes()).hexdigest()[:16]

    def to_moving(self, points: Array) -> Array:
        """Where fixed points (n, 3) lie in the moving scan."""
        if self.deformation:
            points = points + self.deformation.at(points) @ self.deformation.grid.axes.T
        return map_points(self.matrix, points)

    def to_fixed(self, points: Array) -> Array:
        """Where moving points (n, 3) lie in the fixed scan."""
        points = map_points(np.linalg.inv(self.matrix), points)
        return self.deformation.invert_points(points)[0] if self.deformation else points

    def displacement(self, grid: Grid, inverse: bool = False) -> Array:
        """T(p) - p at each voxel, as float32 (*grid.shape, 3). With `inverse`, the same for the inverse map."""
        result = np.empty((*grid.shape, 3), np.float32)
        standard = Image(result, grid).in_standard_order()  # in which the fixed grid is parallel to the control points
        slabs, find = list(standard.grid.slabs(500_000)), self._inverse_displacement if inverse else self._displacement

        def fill(start: int, stop: int) -> None:
            for planes, slab in slabs[start:stop]:
                standard.values[planes] = find(slab)

        run_slabs(fill, len(slabs))
        return result

    def _displacement(self, grid: Grid) -> Array:
        linear = (self.matrix - np.eye(4))[:3] @ grid.matrix
        z, y, x = (np.outer(np.arange(count), linear[:, axis]) for axis, count in enumerate(grid.shape))
        result: Array = z[:, None, None].astype(np.float32) + (y[:, None] + x + linear[:, 3]).astype(np.float32)
        if self.deformation:
            to_world = (self.matrix[:3, :3] @ self.deformation.grid.axes).astype(np.float32)
            result += (self.deformation.on(grid).reshape(3, -1).T @ to_world.T).reshape(result.shape)
        return result

    def _inverse_displacement(self, grid: Grid) -> Array:
        points = grid.points()
        return np.asarray(self.to_fixed(points.reshape(-1, 3)).reshape(points.shape) - points)

    def check_keeps_directions(self) -> None:
        """Vectors can go only through a shift: how they should turn depends on what they measure, and in which axes."""
        if self.deformation or not np.allclose(self.matrix[:3, :3], np.eye(3), atol=1e-6):
            raise InputError(
                "The input holds vectors or tensors, which would no longer point the right way: carry a measure made "
                "from them, or reorient them with a tool that knows their kind, such as Slicer's Resample DTI Volume."
            )

    def rigid_near(self, point: Array, inverse: bool = False) -> Array:
        """The turn and shift that carry a moving point, and what lies just around it, to the fixed scan; or back."""
        probes = point + np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
        moved = self.to_moving(probes) if inverse else self.to_fixed(probes)
        left, _, right = np.linalg.svd((moved[1:4] - moved[4:]).T)
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = left @ right, moved[0] - left @ right @ point
        return matrix

    def closest_affine(self, points: Array) -> Array:
        """The matrix that best does the same to fixed points (n, 3), which may all lie in one plane."""
        centre, matrix, shifts = points.mean(0), np.eye(4), self.to_moving(points) - points
        slope = np.linalg.lstsq(points - centre, shifts - shifts.mean(0), rcond=1e-6)[0].T
        matrix[:3, :3], matrix[:3, 3] = np.eye(3) + slope, shifts.mean(0) - slope @ centre
        return matrix

    def jacobian(self, grid: Grid) -> Array:
        """The local ratio of moving volume to fixed volume, at each voxel of a grid in the fixed scan."""
        determinants = self.deformation.determinants_on(grid) if self.deformation else np.ones(grid.shape, np.float32)
        determinants *= np.float32(np.linalg.det(self.matrix))
        return determinants
