"""Transforms kept in a temporary file, so that memory does not grow with their number."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.spline import Spline
from mrfreg.geometry.transform import Transform

_IN_MEMORY_BYTES = 4_000_000


class Shelf:
    def __init__(self, transforms: Iterable[Transform] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._entries: list[tuple[Array, Spline | None, int]] = []
        for transform in transforms:
            self.append(transform)

    def append(self, transform: Transform) -> None:
        hollow = transform.spline and replace(transform.spline, coefficients=np.empty(0))
        self._entries.append((transform.matrix, hollow, self._file.seek(0, 2)))
        if transform.spline:
            self._file.write(transform.spline.coefficients.astype(np.float32).tobytes())

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, number: int) -> Transform:
        matrix, spline, place = self._entries[number]
        if spline:
            spline = replace(spline, coefficients=np.empty((3, *spline.grid.shape), np.float32))
            self._file.seek(place)
            self._file.readinto(spline.coefficients.data)
        return Transform(matrix, spline)

    def __iter__(self) -> Iterator[Transform]:
        return map(self.__getitem__, range(len(self)))
