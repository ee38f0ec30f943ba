"""Named structures that may overlap, whichever format they came from. Loads without numba."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.image.kinds import Kind
from mrfreg.runtime.arrays import Array

MOST_SEGMENTS = 1000


@dataclass(frozen=True, eq=False)
class Mask:
    """Voxels cropped to a structure, and kept compressed so that hundreds of structures fit in memory."""

    grid: Grid
    compressed: bytes
    full: int = 1
    """The value of a voxel that is wholly inside. It is above 1 for fractions."""

    @staticmethod
    def of(values: Array, grid: Grid, full: int = 1) -> "Mask | None":
        """None if nothing is marked."""
        rows = np.asarray(values.any(2))
        if not rows.any():
            return None
        box = [slice(used[0], used[-1] + 1) for used in map(np.flatnonzero, (rows.any(1), rows.any(0)))]
        used = np.flatnonzero(values[*box].any((0, 1)))
        box.append(slice(used[0], used[-1] + 1))
        cropped = np.ascontiguousarray(values[*box], np.uint8)
        return Mask(grid.window([part.start for part in box], cropped.shape), zlib.compress(cropped.data, 1), full)

    def fractions(self) -> Image:
        """From 0 to `full`."""
        values = np.frombuffer(bytearray(zlib.decompress(self.compressed)), np.uint8).reshape(self.grid.shape)
        return Image(values, self.grid, kind=Kind.LABELS if self.full == 1 else Kind.QUANTITY)

    def image(self) -> Image:
        """1 where a voxel is at least half inside."""
        values = self.fractions().values
        return Image(
            values if self.full == 1 else (values >= self.full / 2).view(np.uint8), self.grid, kind=Kind.LABELS
        )

    @property
    def volume_ml(self) -> float:
        return float(np.count_nonzero(self.image().values) * abs(np.linalg.det(self.grid.matrix)) / 1000)


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    value: int
    """Its value in a label map."""
    mask: Mask | None
    """None if it has no volume."""
    colour: tuple[float, ...] | None = None
    """Red, green and blue, from 0 to 1."""
    layer: int | None = None
    """Segments of one layer do not overlap. None if the format has no layers."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """The rest of what Slicer keeps of a segment, such as its ID and the Tags that hold its terminology."""


def plain_name(name: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(name.casefold().split())


def segments_of(labels: Image) -> list[Segment]:
    """One for each value of a label map."""
    values = np.unique(labels.values[np.nan_to_num(labels.values) != 0])
    if len(values) > MOST_SEGMENTS or (values != np.rint(values)).any() or (values < 0).any():
        raise InputError(f"A label map must hold positive whole numbers, at most {MOST_SEGMENTS} different ones.")
    return [
        Segment(f"Label {int(value)}", int(value), Mask.of(labels.values == value, labels.grid), layer=0)
        for value in values
    ]


def in_layers(segments: Sequence[Segment], grid: Grid) -> list[int]:
    """A layer for each segment, so that none in a layer overlap. The masks are windows of `grid`'s lattice."""
    if all(segment.layer is not None for segment in segments):
        used = sorted({segment.layer or 0 for segment in segments})
        return [used.index(segment.layer or 0) for segment in segments]
    occupied, layers = list[Array](), []
    for segment in segments:
        if segment.mask is None:
            layers.append(0)
            continue
        (planes, rows, columns), own = grid.overlap_with(segment.mask.grid)
        before = columns.start % 8  # eight voxels of a row share a byte
        bits = np.packbits(np.pad(segment.mask.image().values[own], ((0, 0), (0, 0), (before, 0))), -1)
        box = planes, rows, slice(columns.start // 8, columns.start // 8 + bits.shape[2])
        layer = next((n for n, taken in enumerate(occupied) if not (taken[box] & bits).any()), len(occupied))
        if layer == len(occupied):
            occupied.append(np.zeros((*grid.shape[:2], -(-grid.shape[2] // 8)), np.uint8))
        occupied[layer][box] |= bits
        layers.append(layer)
    return layers


def label_type(segments: Sequence[Segment]) -> np.dtype:
    return np.min_scalar_type(max((segment.value for segment in segments), default=1))


def paint(segments: Sequence[Segment], grid: Grid, values: Array) -> None:
    """Writes each segment's value into `values`, later ones on top. The masks are windows of `grid`'s lattice."""
    for segment in segments:
        if segment.mask:
            there, own = grid.overlap_with(segment.mask.grid)
            if values[there].size:
                np.copyto(values[there], segment.value, where=segment.mask.image().values[own].view(bool))
