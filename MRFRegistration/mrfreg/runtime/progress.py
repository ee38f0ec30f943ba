"""How a run tells its caller where it is, and how the caller ends it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Update:
    fraction: float
    """Of the whole run, from 0 to 1."""
    stage: str
    energy: float | None = None
    """The objective being lowered. It is comparable only within one stage."""
    transform: Any = None
    """The best `Transform` so far, if the stage has one. It is valid only until the listener returns."""


Listener = Callable[[Update], None]
"""May raise `Cancelled` to abandon the run, or `Stopped` to finish it with the best result so far."""


@dataclass(frozen=True)
class Progress:
    """A named span of the whole run. `as_transform` turns the stage's own state into a whole transform."""

    listener: Listener | None = None
    stage: str = ""
    start: float = 0.0
    stop: float = 1.0
    as_transform: Callable[[Any], Any] = lambda state: None

    def part(self, start: float, stop: float, stage: str | None = None) -> "Progress":
        """The span between two fractions of this one."""
        return replace(self, stage=stage or self.stage, start=self._overall(start), stop=self._overall(stop))

    def level(self, number: int, count: int, start: float | None = None, stop: float | None = None) -> "Progress":
        """The span of one of `count` levels, by default an equal share."""
        start, stop = (number / count, (number + 1) / count) if start is None or stop is None else (start, stop)
        return self.part(start, stop, f"{self.stage}, level {number + 1} of {count}" if count > 1 else None)

    def report(self, fraction: float, state: Any = None, energy: float | None = None) -> None:
        if self.listener:
            transform = None if state is None else self.as_transform(state)
            self.listener(Update(self._overall(fraction), self.stage, energy, transform))

    def _overall(self, fraction: float) -> float:
        return self.start + fraction * (self.stop - self.start)


_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


@contextmanager
def interruptible(check: Callable[[], None]) -> Iterator[None]:
    """Has the calling thread's work call `check`, which may raise `Cancelled`, far more often than it reports."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def checkpoint() -> None:
    _check.get()()
