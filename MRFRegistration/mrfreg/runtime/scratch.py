"""Working arrays that threads borrow. Fresh ones would cost page faults, which threads cannot take in parallel."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mrfreg.runtime.arrays import Array


class Scratch:
    def __init__(self, *shapes: tuple[int, ...]) -> None:
        self._shapes, self._free = shapes, list[list[Array]]()

    @contextmanager
    def borrowed(self) -> Iterator[list[Array]]:
        """Float32 arrays that hold zeros, or whatever their last user left."""
        try:
            arrays = self._free.pop()
        except IndexError:
            arrays = [np.zeros(shape, np.float32) for shape in self._shapes]
        yield arrays
        self._free.append(arrays)
