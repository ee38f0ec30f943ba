"""One pool of helper threads for every kernel.

Work is cut into slabs and each output element has one writer, so results do not depend on the number of threads.
"""

import os
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise
from threading import Thread
from typing import Any

from mrfreg.mailbox import Item, Mailbox
from mrfreg.progress import checkpoint
from mrfreg.threads import thread_count, using_threads


def run_slabs(work: Callable[..., object], count: int, *arguments: Any, least: int = 1, per_thread: int = 5) -> None:
    """Calls `work(start, stop, *arguments)` on slabs that cover `range(count)`, each a multiple of `least` long."""
    checkpoint()
    threads = min(thread_count(), -(-count // least))
    if threads <= 1:
        work(0, count, *arguments)
        return
    shares = [deque(share) for share in _shares(count, least, threads, per_thread)]

    def take_slabs(own: int) -> None:
        """First its own share, which its cache holds from the last call, and then the ends of the others'."""
        with using_threads(1):
            for take in (shares[own].popleft, *(share.pop for share in shares[own + 1 :] + shares[:own])):
                while slab := _unless_empty(take):
                    work(*slab, *arguments)

    helpers = [_unless_empty(_idle.pop) or _Helper() for _ in range(1, threads)]
    for own, helper in enumerate(helpers, 1):
        helper.jobs.put(partial(take_slabs, own))
    try:
        take_slabs(0)
    finally:
        for share in shares:  # after an error or a cancellation, the rest is not wanted
            share.clear()
        errors = [helper.errors.get() for helper in helpers]
        _idle.extend(reversed(helpers))
    if error := next(filter(None, errors), None):
        raise error


@lru_cache
def _shares(count: int, least: int, threads: int, per_thread: int) -> list[list[tuple[int, int]]]:
    """Each thread's slabs. Each is half as long as the one before, so that the threads finish together."""
    units, marks = -(-count // least), [*(1 - 0.5**n for n in range(per_thread)), 1]
    ends = [{min(least * round(units * (own + mark) / threads), count) for mark in marks} for own in range(threads)]
    return [list(pairwise(sorted(some))) for some in ends]


def _unless_empty(pop: Callable[[], Item]) -> Item | None:
    try:
        return pop()
    except IndexError:
        return None


class _Helper(Thread):
    """Does one job after another, and answers each with its error or None."""

    def __init__(self) -> None:
        super().__init__(name="mrfreg", daemon=True)
        self.jobs, self.errors = Mailbox[Callable[[], None]](), Mailbox[BaseException | None]()
        self.start()

    def run(self) -> None:
        while True:
            try:
                self.jobs.get()()
            except BaseException as error:
                self.errors.put(error)
            else:
                self.errors.put(None)


_idle: list[_Helper] = []
if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_idle.clear)
