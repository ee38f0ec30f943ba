"""Keeps each stage's last result, so that after a change only what depends on it is redone."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from mrfreg.runtime.progress import Progress

Inputs = ParamSpec("Inputs")
Output = TypeVar("Output")


class StageCache:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[list[object], Any]] = {}

    def get(self, name: str, stage: Callable[Inputs, Output], *args: Inputs.args, **kwargs: Inputs.kwargs) -> Output:
        """`stage(*args, **kwargs)`, or its last result under this `name` if the inputs are equal.

        Settings are equal by value, and an image, transform or point set only to itself. Progress does not count.
        """
        key = [value for value in (*args, *kwargs.values()) if not isinstance(value, Progress)]
        if name not in self._entries or self._entries[name][0] != key:
            self._entries.pop(name, None)  # frees the old result before the new one needs the memory
            self._entries[name] = key, stage(*args, **kwargs)
        output: Output = self._entries[name][1]
        return output
