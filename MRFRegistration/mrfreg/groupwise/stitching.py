"""Joins overlapping MR stations into one volume, each bent towards their weighted average (thesis §4.2.3)."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.groupwise.loop import Loop
from mrfreg.groupwise.mean import Mean
from mrfreg.groupwise.members import LazyList, ordinal, resample_scan, scans_of
from mrfreg.groupwise.station_layout import Layout
from mrfreg.groupwise.transform_store import TransformStore
from mrfreg.image.grid import Grid, Image
from mrfreg.image.scan import Scan
from mrfreg.registration import limits
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.resample import cast, resample
from mrfreg.transforms.transform import Transform

MOST_STATIONS = 64
_ROUNDS, _LEAST_CORRELATION = 4, 0.7


@dataclass(frozen=True, eq=False)
class Stitched:
    image: Image
    transforms: TransformStore
    """From the whole to each station, in the order given."""
    doubts: tuple[str, ...]


def stitch(images: LazyList[Image], settings: Settings, progress: Progress) -> Stitched:
    if not 2 <= len(images) <= MOST_STATIONS:
        raise InputError(f"Stitching takes from 2 to {MOST_STATIONS} stations, not {len(images)}.")
    stations = list(images)
    scans = list(scans_of(LazyList(len(stations), stations.__getitem__)))
    layout = Layout([station.in_standard_order().grid for station in stations])
    settings = limits.fitted(settings.changed({"model": "bspline"}), scans[0], scans[1])
    grid = layout.grid.respaced(np.maximum(layout.grid.spacing_mm, settings.polish.voxel_mm / 1.5))

    def parts(transforms: TransformStore) -> list[tuple[Array, Array]]:
        resampled = (resample_scan(scan, transform, grid) for scan, transform in zip(scans, transforms, strict=True))
        return [(values, there * layout.weight(n, transforms[n], grid)) for n, (values, there) in enumerate(resampled)]

    def average(transforms: TransformStore) -> Callable[[int], list[Scan | None]]:
        """Only the overlaps count. The average stands still during a round, or its weights would cancel."""
        resampled = parts(transforms)
        whole = Mean.of(grid, resampled).scan()
        shared = Scan(grid, whole.values, whole.present, np.sum([weight > 0 for _, weight in resampled], 0) > 1)
        return lambda number: [shared]

    loop = Loop(LazyList(len(scans), scans.__getitem__), grid, average, Pool(), layout.shares)
    transforms = loop.run(TransformStore([Transform()] * len(scans)), [settings] * _ROUNDS, progress.part(0, 0.9))
    doubts = _doubts(layout.order, parts(transforms))
    return Stitched(blended(stations, layout, transforms), transforms, doubts)


def blended(stations: list[Image], layout: Layout, transforms: TransformStore) -> Image:
    """Eqs. 4.10 and 4.11, in the stations' own intensities."""
    values = np.empty(layout.grid.shape, np.result_type(*(station.values for station in stations)))
    exact = [Image(np.nan_to_num(one.values.astype(np.float32), posinf=0, neginf=0), one.grid) for one in stations]
    known = [Image(np.isfinite(one.values).astype(np.float32), one.grid) for one in stations]

    def part(number: int, slab: Grid) -> tuple[Array, Array]:
        there, is_known = (resample(one[number], transforms[number], slab).values for one in (exact, known))
        return there, layout.weight(number, transforms[number], slab) * (is_known > 0.99)

    for planes, slab in layout.grid.slabs():
        parts = (part(number, slab) for number in range(len(stations)))
        values[planes] = cast(Mean.of(slab, parts).values, values.dtype)
    return Image(values, layout.grid, stations[0].dimension)


def _doubts(order: list[int], parts: list[tuple[Array, Array]]) -> tuple[str, ...]:
    doubts = []
    for first, second in itertools.pairwise(order):
        shared = (parts[first][1] > 0) & (parts[second][1] > 0)
        in_first, in_second = parts[first][0][shared], parts[second][0][shared]
        if not (
            in_first.size
            and in_first.std()
            and in_second.std()
            and np.corrcoef(in_first, in_second)[0, 1] > _LEAST_CORRELATION
        ):
            doubts.append(
                f"The {ordinal(first + 1)} and the {ordinal(second + 1)} image do not match where they overlap: "
                "check that they are one patient in one contrast, placed by the scanner."
            )
    return tuple(doubts)
