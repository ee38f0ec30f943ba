"""What a setting is: a dataclass field with a title, unit, range and help, reached by a dotted key."""

import difflib
import math
import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from mrfreg.errors import InputError

Value = int | float | str
Group = TypeVar("Group")


@dataclass(frozen=True)
class Spec:
    default: Value
    title: str
    help: str
    unit: str = ""
    limits: tuple[float, float] = (-math.inf, math.inf)
    choices: tuple[str, ...] = ()

    @property
    def allowed(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        kind = "a whole number" if isinstance(self.default, int) else "a number"
        return f"{kind} from {self.limits[0]:g} to {self.limits[1]:g} {self.unit}".rstrip()

    def parse(self, key: str, given: object) -> Value:
        """The value that `given`, typed or stored, stands for."""
        text = str(given).strip().lower()
        refusal = InputError(f"{key} must be {self.allowed}, not {given!r}.")
        if self.choices:
            if text not in self.choices:
                raise refusal
            return text
        try:
            number = float(text)
        except ValueError:
            raise refusal from None
        if not self.limits[0] <= number <= self.limits[1] or type(self.default)(number) != number:
            raise refusal
        return type(self.default)(number)


def setting(default: Value, title: str, help: str, **more: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(default, title, help, **more)})


def modules_in(folder: str) -> tuple[str, ...]:
    """The public modules of one of the engine's folders, found without importing them."""
    modules = pkgutil.iter_modules([str(Path(__file__).parents[1] / folder)])
    return tuple(sorted(module.name for module in modules if not module.name.startswith("_")))


def walk(group: Any, prefix: str = "") -> Iterator[tuple[str, Spec, Value]]:
    """Every setting's dotted key, definition and value."""
    for entry in fields(group):
        value = getattr(group, entry.name)
        if is_dataclass(value):
            yield from walk(value, f"{prefix}{entry.name}.")
        else:
            yield prefix + entry.name, entry.metadata["spec"], value


def changed(group: Group, changes: Mapping[str, object]) -> Group:
    """A copy with the values at some dotted keys checked and replaced."""
    specs = {key: spec for key, spec, _ in walk(group)}
    for key, given in changes.items():
        if key not in specs:
            nearest = difflib.get_close_matches(key, specs, 1, 0)[0]
            raise InputError(f"There is no setting {key!r}; the nearest is {nearest!r}.")
        group = _replaced(group, key, specs[key].parse(key, given))
    return group


def _replaced(group: Any, key: str, value: Value) -> Any:
    name, _, rest = key.partition(".")
    return replace(group, **{name: _replaced(getattr(group, name), rest, value) if rest else value})
