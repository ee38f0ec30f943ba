"""Hands things between threads in a few microseconds.

Waking a sleeping thread takes about 50, a thousand times in a registration. So a reader watches for a moment, without
the GIL, before it goes to sleep. The watching is only a hint: the queue alone decides what is read.
"""

from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np
from numba import types
from numba.extending import intrinsic

from mrfreg.arrays import Array
from mrfreg.jit import kernel

Item = TypeVar("Item")


_PATIENCE, _COURTESY = 400_000, 20_000
"""In looks at the flag, about 3,000 to a microsecond. More patience would waste cores that other programs want."""


class Mailbox(Generic[Item]):
    """For one writer and one reader."""

    def __init__(self) -> None:
        self._queue, self._flag = SimpleQueue[Item](), np.zeros(1, np.int64)
        _watch(self._flag, 0, 0)  # compiles here, and never on a thread that nobody waits for

    def put(self, item: Item) -> None:
        self._flag[0] = 1
        self._queue.put(item)

    def get(self) -> Item:
        if self._queue.empty():
            _watch(self._flag, _PATIENCE, _COURTESY)
        item = self._queue.get()
        self._flag[0] = 0
        return item


@intrinsic  # type: ignore[untyped-decorator]
def _look(typing_context: Any, flag: Any) -> Any:
    """flag[0], read afresh each time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(context.make_array(flag)(context, builder, arguments[0]).data, "monotonic", 8)

    return types.int64(flag), generate


@kernel
def _watch(flag: Array, patience: int, courtesy: int) -> None:
    """Once the flag is up it lingers, so that the writer has let go of the GIL: waiting for that is a sleep too."""
    while patience > 0 and courtesy > 0:
        patience, courtesy = patience - 1, courtesy - _look(flag)
