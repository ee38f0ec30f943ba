"""How each structure fares under a transform: its volume, and how well it meets its partner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mrfreg.errors import InputError
from mrfreg.evaluation.metric_types import StructureMatch
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.segmentation import MOST_SEGMENTS, Mask
from mrfreg.registration.constraints.contours import MOST_CONTOURS, ContourPair, Contours
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.output_grids import landing
from mrfreg.transforms.resample import resample_labels
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class LabelMaps:
    """Two label maps in which equal values mark the same structure."""

    fixed: Image | None
    moving: Image
    names: Mapping[int, str] = field(default_factory=dict)
    grid: Grid | None = None
    """Without a fixed map, the grid on which the carried structures are measured."""

    def name_of(self, value: float) -> str:
        return self.names.get(int(value), f"Label {int(value)}")

    def values(self) -> Array:
        values = np.unique(self.moving.values)
        values = np.intersect1d(np.unique(self.fixed.values), values) if self.fixed else values
        values = values[values != 0]
        if not len(values):
            raise InputError(
                "The fixed and moving label maps have no label in common." if self.fixed else "The label map is empty."
            )
        if len(values) > MOST_SEGMENTS or (values != np.rint(values)).any():
            raise InputError(f"A label map must hold whole numbers, at most {MOST_SEGMENTS} different ones.")
        return np.asarray(values)


@dataclass(frozen=True, eq=False)
class NamedStructure:
    name: str
    fixed: Mask | None
    moving: Mask

    def as_label_maps(self, transform: Transform, scan: Grid) -> LabelMaps:
        """The fixed mask is widened to take in all of the moving one, where that lands."""
        moving = self.moving.image()
        landed = landing(moving.grid.padded(1), transform, inverse=False)
        if not self.fixed:  # as finely as it was drawn
            fine = scan.respaced(np.minimum(scan.spacing_mm, moving.grid.spacing_mm.min()))
            return LabelMaps(None, moving, {1: self.name}, fine.covering(landed, margin=2))
        grid = self.fixed.grid.covering(np.concatenate([self.fixed.grid.corners, landed]), margin=2)
        return LabelMaps(resample_labels(self.fixed.image(), Transform(), grid), moving, {1: self.name})


Structures = Sequence[LabelMaps | NamedStructure]


def matches(structures: Structures, transform: Transform, fixed: Grid) -> Iterator[StructureMatch]:
    for one in structures:
        maps = one if isinstance(one, LabelMaps) else one.as_label_maps(transform, fixed)
        yield from _compare(maps, transform, maps.fixed.grid if maps.fixed else maps.grid or fixed)


def as_contours(structures: Structures) -> Contours:
    """Those that are drawn on both scans, to guide a registration."""
    named = [one for one in structures if isinstance(one, NamedStructure)]
    dimension = 3
    for maps in structures:
        if not isinstance(maps, LabelMaps) or maps.fixed is None:
            continue
        dimension = maps.moving.dimension
        for value in maps.values()[: MOST_CONTOURS + 1]:
            fixed, moving = (Mask.of(one.values == value, one.grid) for one in (maps.fixed, maps.moving))
            named += [NamedStructure(maps.name_of(value), fixed, moving)] if moving else []
    pairs = [
        ContourPair(one.name, *(Image(mask.image().values, mask.grid, dimension) for mask in (one.fixed, one.moving)))
        for one in named
        if one.fixed
    ]
    if not pairs:
        raise InputError("To guide the result, a structure must be drawn on both scans, with the same name.")
    return Contours(pairs)


def _compare(pair: LabelMaps, transform: Transform, grid: Grid) -> Iterator[StructureMatch]:
    from scipy import ndimage

    values = pair.values()

    def numbered(image: Image) -> Image:
        place = np.minimum(np.searchsorted(values, image.values), len(values) - 1)
        return Image(((place + 1) * (values[place] == image.values)).astype(np.uint16), image.grid)

    fixed = numbered(pair.fixed) if pair.fixed else Image(np.zeros(grid.shape, np.uint16), grid)
    carried = resample_labels(moving := numbered(pair.moving), transform, grid)
    fixed_voxels, carried_voxels, moving_voxels, shared_voxels = (
        np.bincount(labels[labels > 0], minlength=len(values) + 1)[1:]
        for labels in (fixed.values, carried.values, moving.values, fixed.values[fixed.values == carried.values])
    )
    boxes = [ndimage.find_objects(image.values, len(values)) for image in (fixed, carried)]
    for n, value in enumerate(values):
        row = StructureMatch(
            name=pair.name_of(value),
            moving_ml=float(moving_voxels[n] * voxel_ml(moving.grid)),
            carried_ml=float(carried_voxels[n] * voxel_ml(grid)),
        )
        if pair.fixed:
            row["dice"] = float(2 * shared_voxels[n] / (fixed_voxels[n] + carried_voxels[n]))
            row["fixed_ml"] = float(fixed_voxels[n] * voxel_ml(grid))
        if carried_voxels[n]:
            index = np.argwhere(carried.values[boxes[1][n]] == n + 1)[:: 1 + carried_voxels[n] // 20_000]
            points = map_points(grid.matrix, index + [part.start for part in boxes[1][n]])
            row["centre_lps_mm"] = points[np.linalg.norm(points - points.mean(0), axis=1).argmin()].round(1).tolist()
            if transform.deformation:
                ratios = transform.deformation.determinants_at(points) * np.linalg.det(transform.matrix)
                row["jacobian_range"] = [float(ratios.min()), float(ratios.max())]
        if carried_voxels[n] and pair.fixed:
            distances = _surface_distances(_surface(fixed, n + 1, boxes[0][n]), _surface(carried, n + 1, boxes[1][n]))
            row["mean_surface_mm"], row["surface_95_mm"] = float(distances.mean()), float(np.percentile(distances, 95))
            row["largest_surface_mm"] = float(distances.max())
        yield row


def voxel_ml(grid: Grid) -> float:
    return float(abs(np.linalg.det(grid.matrix)) / 1000)


def _surface(labels: Image, value: int, box: tuple[slice, ...]) -> Array:
    """The world centres of the faces between a structure's voxels and the rest."""
    inside = np.pad(labels.values[box] == value, 1)
    faces = [
        np.argwhere(np.diff(inside, axis=axis)) + (np.arange(3) == axis) / 2
        for axis in np.flatnonzero(labels.grid.non_singleton_axes)
    ]
    return map_points(labels.grid.matrix, np.concatenate(faces) + [part.start - 1 for part in box])


def _surface_distances(first: Array, second: Array) -> Array:
    from scipy.spatial import KDTree

    return np.concatenate([KDTree(first).query(second)[0], KDTree(second).query(first)[0]])
