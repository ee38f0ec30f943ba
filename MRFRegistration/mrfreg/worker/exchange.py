"""The protocol's messages as JSON, with their images and transforms in files. Loads without numba."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.image.grid import Grid, Image
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.plain import PlainTransform
from mrfreg.worker import protocol

Item = Image | PlainTransform
Json: TypeAlias = "dict[str, Json] | list[Json] | str | int | float | None"
_TYPE, _FILE, _SETTINGS = "$type", "$file", "$settings"
_MESSAGES = {name: kind for name, kind in vars(protocol).items() if isinstance(kind, type) and is_dataclass(kind)}


def digest(item: Item) -> str:
    """A fingerprint of the content, blind to the rounding of a matrix in a saved scene."""
    total = hashlib.sha256()
    for name, array in _arrays(item).items():
        rounded = np.round(array, 6) + 0.0 if name.endswith("matrix") else array
        total.update(f"{name}{array.shape}{array.dtype}".encode())
        total.update(np.ascontiguousarray(rounded).data)
    return total.hexdigest()[:32]


def encode(value: object, folder: Path, name_of: Callable[[Item], str]) -> Json:
    """Each image or transform goes into a file in `folder`, unless that file is already there."""
    if isinstance(value, Item):
        path = folder / f"{name_of(value)}.arrays"
        if not path.exists():
            _write_item(value, path.with_name("partial-" + path.name))
            path.with_name("partial-" + path.name).replace(path)
        return {_FILE: path.name}
    if isinstance(value, Settings):
        return {_SETTINGS: dict(value.as_dict())}
    if is_dataclass(value):
        parts = {field.name: encode(getattr(value, field.name), folder, name_of) for field in fields(value)}
        return {_TYPE: type(value).__name__} | parts
    if isinstance(value, dict):
        return {key: encode(part, folder, name_of) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [encode(part, folder, name_of) for part in value]
    assert value is None or isinstance(value, str | int | float), type(value)
    return value


def decode(value: Json, read: Callable[[str, str], Item], is_lazy: bool = False, place: str = "") -> Any:
    """`read(place, file name)` gives an item, where `place` is its dotted path in the message.

    If `is_lazy`, a list of items is read only as it is used, so that a group need not fit in memory.
    """
    if isinstance(value, list):
        if is_lazy and value and all(isinstance(part, dict) and _FILE in part for part in value):
            return _LazyItems(len(value), lambda number: decode(value[number], read, place=place))
        return [decode(part, read, is_lazy, place) for part in value]
    if not isinstance(value, dict):
        return value
    if _FILE in value:
        return read(place, str(value[_FILE]))
    if isinstance(settings := value.get(_SETTINGS), dict):
        return Settings().changed(settings)
    parts = {key: decode(part, read, is_lazy, f"{place}.{key}") for key, part in value.items() if key != _TYPE}
    return _MESSAGES[str(value[_TYPE])](**parts) if _TYPE in value else parts


def _write_item(item: Item, path: Path) -> None:
    """The arrays' names, and then the arrays. A .npz archive would take twice as long, for its checksums."""
    arrays = _arrays(item)
    with path.open("wb") as file:
        for array in (list(arrays), *arrays.values()):
            np.save(file, np.ascontiguousarray(array))


def read_item(path: Path) -> Item:
    with path.open("rb") as file:
        stored = {name: np.load(file) for name in np.load(file).tolist()}
    images = {
        name: Image(stored[name], Grid(stored[name].shape[:3], stored[f"{name}_matrix"]))
        for name in ("image", "coefficients", "field")
        if name in stored
    }
    return images["image"] if "image" in images else PlainTransform(stored["matrix"], **images)


def files_in(value: Json) -> set[str]:
    """The files that an encoded message names."""
    if isinstance(value, dict):
        return {str(value[_FILE])} if _FILE in value else files_in(list(value.values()))
    return set().union(*map(files_in, value)) if isinstance(value, list) else set()


@dataclass(frozen=True)
class _LazyItems:
    length: int
    read: Callable[[int], Item]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, number: int) -> Item:
        return self.read(number)


def _arrays(item: Item) -> dict[str, Array]:
    if isinstance(item, Image):
        arrays, images = {}, {"image": item}
    else:
        arrays = {"matrix": item.matrix}
        images = {name: image for name, image in (("coefficients", item.coefficients), ("field", item.field)) if image}
    for name, image in images.items():
        arrays |= {name: image.values, f"{name}_matrix": image.grid.matrix}
    return arrays
