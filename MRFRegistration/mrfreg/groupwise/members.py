"""The scans of a group, read one at a time so that memory does not grow with their number."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.image.scan import Scan
from mrfreg.registration.preparation import prepare
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import checkpoint
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

Item = TypeVar("Item")
MOST_MEMBERS = 100_000
_KEPT_VOXELS = 4_000_000


@dataclass(frozen=True)
class LazyList(Generic[Item]):
    """A list whose items are made each time that they are asked for."""

    count: int
    make: Callable[[int], Item]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> Item:
        checkpoint()
        return self.make(number)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(self.count))


def scans_of(images: LazyList[Image]) -> LazyList[Scan]:
    """The first few million voxels' worth are kept, which spares small images from being read in every round."""
    kept, room = dict[int, Scan](), _KEPT_VOXELS

    def make(number: int) -> Scan:
        nonlocal room
        if number not in kept:
            scan = prepare(images[number], ordinal(number + 1))
            if scan.values.size > min(room, _KEPT_VOXELS / 10):
                return scan
            kept[number], room = scan, room - scan.values.size
        return kept[number]

    return LazyList(len(images), make)


def named_doubts(doubts: Iterable[Iterable[str]], noun: str, first: int) -> tuple[str, ...]:
    return tuple(f"{noun} {number}: {doubt}" for number, reasons in enumerate(doubts, first) for doubt in reasons)


def ordinal(number: int) -> str:
    return f"{number}{'th' if number // 10 % 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def check_alike(grids: list[Grid]) -> None:
    """A group is all volumes, or all slices in one plane."""
    first = grids[0]
    for number, grid in enumerate(grids, 1):
        if grid.is_flat != first.is_flat:
            raise InputError(f"The 1st and the {ordinal(number)} image cannot be grouped: only one is a single slice.")
        off_plane = (grid.corners @ first.inverse[:3, :3].T + first.inverse[:3, 3])[:, ~first.non_singleton_axes]
        if np.abs(off_plane).max(initial=0) > 0.25:
            raise InputError(f"The 1st and the {ordinal(number)} image are single slices in different planes.")


def resample_scan(scan: Scan, transform: Transform, grid: Grid) -> tuple[Array, Array]:
    """The scan's unit-range values on a grid in the group's space, and 1 where it has data there, else 0."""
    present = np.ones(scan.grid.shape, np.float32) if scan.present is None else scan.present.astype(np.float32)
    values, share = (resample(Image(a, scan.grid), transform, grid).values for a in (scan.values, present))
    return values, (share > 0.9).astype(np.float32)
