"""Transforms kept in a temporary file, so that memory does not grow with their number."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mrfreg.runtime.arrays import Array
from mrfreg.transforms.deformation import InterpolatedDeformation
from mrfreg.transforms.transform import Transform

_IN_MEMORY_BYTES = 4_000_000


class TransformStore:
    def __init__(self, transforms: Iterable[Transform] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._entries: list[tuple[Array, InterpolatedDeformation | None, int]] = []
        for transform in transforms:
            self.append(transform)

    def append(self, transform: Transform) -> None:
        deformation, place = transform.deformation, self._file.seek(0, 2)
        assert deformation is None or isinstance(deformation, InterpolatedDeformation)
        self._entries.append((transform.matrix, deformation and replace(deformation, coefficients=np.empty(0)), place))
        if deformation:
            self._file.write(deformation.coefficients.astype(np.float32).tobytes())

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, number: int) -> Transform:
        matrix, deformation, place = self._entries[number]
        if deformation:
            deformation = replace(deformation, coefficients=np.empty((3, *deformation.grid.shape), np.float32))
            self._file.seek(place)
            self._file.readinto(deformation.coefficients.data)
        return Transform(matrix, deformation)

    def __iter__(self) -> Iterator[Transform]:
        return map(self.__getitem__, range(len(self)))
