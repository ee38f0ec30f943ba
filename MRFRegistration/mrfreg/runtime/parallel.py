"""One pool of helper threads for every kernel.

Work is cut into slabs and no output depends on where the cuts lie, so results are the same on any number of threads.
`concurrent.futures` would not do: it refuses work once the main thread has ended, and its caller only waits.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, TypeVar

from mrfreg.runtime.progress import checkpoint
from mrfreg.runtime.threads import thread_count, using_threads

Slab = tuple[int, int]
Answer = TypeVar("Answer")


def run_slabs(work: Callable[..., object], count: int, *arguments: Any, least: int = 1, per_thread: int = 4) -> None:
    """Calls `work(start, stop, *arguments)` on slabs that cover `range(count)`, each a multiple of `least` long.

    The caller works from the first slab and the helpers from the last. So each core tends to get the same planes in
    one kernel after another, and the caller never waits for a helper that has not begun.
    """
    checkpoint()
    threads = thread_count()
    if threads == 1 or count <= least:
        work(0, count, *arguments)
        return
    size = least * -(-count // (least * per_thread * threads))
    slabs = deque((start, min(start + size, count)) for start in range(0, count, size))
    outcomes, with_helpers = SimpleQueue[BaseException | None](), len(slabs)

    def help_out() -> None:
        for slab in _taken(slabs.pop):
            try:
                work(*slab, *arguments)
            except BaseException as error:
                outcomes.put(error)
            else:
                outcomes.put(None)

    _pool.submit(help_out, min(threads, len(slabs)) - 1)
    try:
        with using_threads(1):
            for slab in _taken(slabs.popleft):
                with_helpers -= 1
                work(*slab, *arguments)
    finally:
        with_helpers -= len(list(_taken(slabs.popleft)))  # those that are left after an error
        errors = [outcomes.get() for _ in range(with_helpers)]
    if error := next(filter(None, errors), None):
        raise error


def side_by_side(work: Callable[..., Answer], *tasks: tuple[Any, ...]) -> list[Answer]:
    """`work(*task)` for each task, on a thread each. It suits work that is mostly numpy's, and so has no slabs."""
    answers: dict[int, Answer] = {}
    run_slabs(lambda start, stop: answers.update({n: work(*tasks[n]) for n in range(start, stop)}), len(tasks))
    return [answers[n] for n in range(len(tasks))]


def _taken(take: Callable[[], Slab]) -> Iterator[Slab]:
    """Slabs from one end of a queue that other threads empty too."""
    while True:
        try:
            yield take()
        except IndexError:
            return


class _ThreadPool:
    """Grows to the most helpers that one call has asked for."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tasks, self._size, self._growing = SimpleQueue[Callable[[], None]](), 0, Lock()

    def submit(self, task: Callable[[], None], copies: int) -> None:
        with self._growing, suppress(RuntimeError):  # early Python 3.12 starts no thread once the main one has ended
            while self._size < copies:
                Thread(target=self._serve, name="mrfreg", daemon=True).start()
                self._size += 1
        for _ in range(min(copies, self._size)):
            self._tasks.put(task)

    def _serve(self) -> None:
        with using_threads(1):
            while True:
                self._tasks.get()()


_pool = _ThreadPool()
if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.reset)
