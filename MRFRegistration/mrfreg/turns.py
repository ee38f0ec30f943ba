"""Lets threads share out the numbered parts of a job as they go, inside a kernel and so without the GIL.

Each two threads start from the two ends of one stretch of parts, and work towards each other. So they finish together
however their speeds differ, each meets its parts in order, and it gets nearly the same ones in every job.
"""

import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model, unbox

from mrfreg.arrays import Array
from mrfreg.jit import kernel

_LEFT, _LOW, _HIGH = range(3)
_STATE = types.Tuple((types.int64[:, ::1], types.intp))


class _TurnsType(types.SimpleIteratorType):
    """Cached kernels hold a copy of this code. The checksum in the name has them recompiled when it changes."""

    def __init__(self) -> None:
        super().__init__(f"Turns{zlib.crc32(Path(__file__).read_bytes())}", types.int64)


class Turns:
    """`for part in turns`, in Python or in a kernel, goes through the parts that no other thread has taken."""

    _numba_type_ = _TurnsType()

    def __init__(self, counters: Array, thread: int) -> None:
        """`counters` has a row for each stretch that this thread may take from."""
        self.state = counters, thread

    @staticmethod
    def alone(count: int) -> "Turns":
        return Turns(_stretches(count, 1).copy(), 0)

    @staticmethod
    def shared(count: int, threads: int, in_runs: bool = False) -> list["Turns"]:
        """With `in_runs`, a thread that has finished its own stretch does not go on to the others."""
        counters = _stretches(count, threads).copy()
        return [Turns(counters[n // 2 : n // 2 + 1] if in_runs else counters, n) for n in range(threads)]

    def __iter__(self) -> Iterator[int]:
        return iter(lambda: _take(self.state), -1)

    def abandon(self) -> None:
        self.state[0][:, _LEFT] = 0


@lru_cache
def _stretches(count: int, threads: int) -> Array:
    ends = [count * min(thread, threads) // threads for thread in range(0, threads + 2, 2)]
    return np.array([(high - low, low, high) for low, high in pairwise(ends)], np.int64)


@intrinsic  # type: ignore[untyped-decorator]
def _add(typing_context: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Adds to an element of a flattened array in one indivisible step, and returns what it was before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(counters)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "monotonic")

    return types.int64(counters, types.intp, types.int64), generate


@kernel
def _take(state: tuple[Array, int]) -> int:
    """The next part, or -1."""
    counters, thread = state
    for step in range(len(counters)):
        row = 3 * ((thread // 2 + step) % len(counters))
        if _add(counters, row + _LEFT, -1) > 0:
            part: int = _add(counters, row + _HIGH, -1) - 1 if thread % 2 else _add(counters, row + _LOW, 1)
            return part
    return -1


# To compiled code, a `Turns` is its `state`.
register_model(_TurnsType)(lambda manager, _: models.TupleModel(manager, _STATE))


@unbox(_TurnsType)  # type: ignore[untyped-decorator]
def _unbox(_: Any, turns: Any, unboxing: Any) -> Any:
    state = unboxing.pyapi.object_getattr_string(turns, "state")
    unboxing.pyapi.decref(state)  # `turns` keeps it alive
    return unboxing.unbox(_STATE, state)


@lower_builtin("iternext", _TurnsType)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.BORROWED)  # type: ignore[untyped-decorator]
def _next(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    take = types.Dispatcher(_take)
    part = context.get_function(take, take.get_call_type(context.typing_context, (_STATE,), {}))(builder, arguments)
    result.set_valid(builder.icmp_signed(">=", part, part.type(0)))
    result.yield_(part)
