"""Runs independent tasks on local processes, or on a Dask cluster. Results come back in order, wherever they ran."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, wait
from typing import Any, TypeVar

from mrfreg.errors import InputError
from mrfreg.runtime.progress import checkpoint
from mrfreg.runtime.threads import CORES, using_threads

Answer = TypeVar("Answer")
MOST_PROCESSES = 256
_USUAL_PROCESSES = min(CORES, 4)
"""Each may need a few gigabytes."""
_PATIENCE_S = 15


class Crashed(InputError):
    """A task's process died, also when it ran by itself."""


class Pool:
    """A context manager. With one process, the default outside the public functions, tasks run in the caller."""

    def __init__(self, processes: int | None = 1, scheduler: str | None = None) -> None:
        if processes is not None and not 1 <= processes <= MOST_PROCESSES:
            raise InputError(f"The number of processes must be from 1 to {MOST_PROCESSES}, not {processes}.")
        self._processes, self._scheduler = processes or _USUAL_PROCESSES, scheduler
        self._executor: Any = None
        self._client: Any = None

    def __enter__(self) -> "Pool":
        if self._scheduler:
            self._client = _connect(self._scheduler)
            self._executor = self._client.get_executor(pure=False)
            self._processes = max(sum(self._client.nthreads().values()), self._processes)
        return self

    def __exit__(self, *error: object) -> None:
        if self._client:
            self._client.close()
        elif self._executor:
            self._executor.shutdown(kill_workers=True)
        self._executor = self._client = None

    def map(
        self, work: Callable[..., Answer], tasks: Iterable[tuple[Any, ...]], chunk: int = 1,
        if_crashed: Callable[[Crashed], Answer] | None = None,
    ) -> Iterator[Answer]:  # fmt: skip
        """`work(*task)` for each task. Only a few chunks of them are drawn ahead, so memory does not grow."""
        if self._processes == 1 and not self._client:
            yield from itertools.starmap(work, tasks)
            return
        source, running = iter(tasks), deque[tuple[list[tuple[Any, ...]], Future[list[Answer]]]]()
        while True:
            while len(running) < 2 * self._processes and (some := list(itertools.islice(source, chunk))):
                running.append((some, self._submit(work, some)))
            if not running:
                return
            if (answers := self._answers(running[0][1])) is not None:
                running.popleft()
                yield from answers
                continue
            while running:  # any of them may have been the cause, so each gets another try by itself
                some, first_try = running.popleft()
                if (answers := self._answers(first_try)) is None:
                    answers = self._answers(self._submit(work, some))
                crashed = Crashed("The process ended unexpectedly, perhaps for want of memory: try fewer processes.")
                if answers is None and not if_crashed:
                    raise crashed
                yield from answers or [if_crashed(crashed) for _ in some if if_crashed]

    def _submit(self, work: Callable[..., Answer], some: list[tuple[Any, ...]]) -> Future[list[Answer]]:
        if not self._client:
            from loky import get_reusable_executor  # unlike the standard pool, it does not run the user's script again

            self._executor = get_reusable_executor(self._processes, env={"OPENBLAS_NUM_THREADS": "1"}, timeout=600)
        threads = 1 if self._client else max(CORES // self._processes, 1)
        future: Future[list[Answer]] = self._executor.submit(_run, work, some, threads)
        return future

    def _answers(self, future: Future[list[Answer]]) -> list[Answer] | None:
        """None if the process died."""
        while not wait([future], 0.2).done:
            checkpoint()
        if self._client and future.cancelled():
            raise InputError("The connection to the Dask scheduler was lost.")
        error = future.exception()
        return None if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker" else future.result()


def _run(work: Callable[..., Answer], some: list[tuple[Any, ...]], threads: int) -> list[Answer]:
    with using_threads(threads):
        return [work(*task) for task in some]


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster needs Dask: install this package with its `cluster` extra.") from None
    try:
        client = Client(address, timeout=_PATIENCE_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}.") from None
    try:
        client.wait_for_workers(1, _PATIENCE_S)
    except TimeoutError:
        client.close()
        raise InputError(f"The Dask scheduler at {address} has no workers.") from None
    return client
