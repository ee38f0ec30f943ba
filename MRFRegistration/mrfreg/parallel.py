"""One pool of helper threads for every kernel.

Work is cut into parts and no output depends on which thread has a part, so results are the same on any number.
"""

import os
from collections.abc import Callable
from functools import partial
from threading import Thread
from typing import Any

from mrfreg.mailbox import Mailbox
from mrfreg.progress import checkpoint
from mrfreg.threads import thread_count, using_threads
from mrfreg.turns import Turns


def run_parts(work: Callable[..., object], count: int, *arguments: Any, least: int = 1, in_runs: bool = False) -> None:
    """Has each thread call `work(turns, *arguments)`, whose `for part in turns` share out `range(count)`.

    A thread is worth starting for `least` parts. `in_runs` is for work that costs more where it skips some.
    """
    checkpoint()
    threads = min(thread_count(), -(-count // least))
    if threads <= 1:
        work(Turns.alone(count), *arguments)
        return
    turns, helpers = Turns.shared(count, threads, in_runs), [_idle_helper() for _ in range(1, threads)]
    with using_threads(1):
        for helper, own in zip(helpers, turns[1:], strict=True):
            helper.jobs.put(partial(work, own, *arguments))
        try:
            work(turns[0], *arguments)
        except BaseException:
            for own in turns:
                own.abandon()
            raise
        finally:
            errors = [helper.errors.get() for helper in helpers]
            _idle.extend(reversed(helpers))
    if error := next(filter(None, errors), None):
        raise error


def run_slabs(work: Callable[..., object], count: int, *arguments: Any, least: int = 1, per_thread: int = 8) -> None:
    """Calls `work(start, stop, *arguments)` on slabs that cover `range(count)`, each a multiple of `least` long.

    Threads queue for the GIL between slabs, so a short job that is repeated often does better with `run_parts`.
    """
    if thread_count() == 1 or count <= least:
        checkpoint()
        work(0, count, *arguments)
        return
    size = least * -(-count // (least * per_thread * thread_count()))

    def take_slabs(turns: Turns) -> None:
        for slab in turns:
            work(slab * size, min((slab + 1) * size, count), *arguments)

    run_parts(take_slabs, -(-count // size))


def _idle_helper() -> "_Helper":
    try:
        return _idle.pop()
    except IndexError:
        return _Helper()


class _Helper(Thread):
    """Does one job after another, and answers each with its error or None."""

    def __init__(self) -> None:
        super().__init__(name="mrfreg", daemon=True)
        self.jobs, self.errors = Mailbox[Callable[[], object]](), Mailbox[BaseException | None]()
        self.start()

    def run(self) -> None:
        with using_threads(1):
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
