"""How images and transforms pass between Slicer and the worker: as .npz files, named from JSON. Needs numpy alone."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mrfreg.arrays import Array
from mrfreg.geometry.grid import Grid, Image
from mrfreg.geometry.plain import PlainTransform

Item = Image | PlainTransform


def digest(item: Item) -> str:
    """A fingerprint of the content, blind to the rounding of a matrix in a saved scene."""
    total = hashlib.sha256()
    for name, array in _arrays(item).items():
        rounded = np.round(array, 6) + 0.0 if name.endswith("matrix") else array
        total.update(f"{name}{array.shape}{array.dtype}".encode())
        total.update(np.ascontiguousarray(rounded).data)
    return total.hexdigest()[:32]


def encode(value: Any, folder: Path, name_of: Callable[[Item], str]) -> Any:
    """`value` as JSON, with each image or transform in it written to a file, unless that file is already there."""
    if isinstance(value, Item):
        path = folder / f"{name_of(value)}.npz"
        if not path.exists():
            arrays: dict[str, Any] = _arrays(value)
            np.savez(path.with_name("partial-" + path.name), **arrays)
            path.with_name("partial-" + path.name).replace(path)
        return {"file": path.name}
    if isinstance(value, dict):
        return {key: encode(part, folder, name_of) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [encode(part, folder, name_of) for part in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def decode(value: Any, folder: Path) -> Any:
    if isinstance(value, dict) and set(value) == {"file"}:
        with np.load(folder / value["file"]) as stored:
            images = {
                name: Image(values := stored[name], Grid(values.shape[:3], stored[f"{name}_matrix"]))
                for name in ("image", "coefficients", "field")
                if name in stored
            }
            return images["image"] if "image" in images else PlainTransform(stored["matrix"], **images)
    if isinstance(value, dict):
        return {key: decode(part, folder) for key, part in value.items()}
    return [decode(part, folder) for part in value] if isinstance(value, list) else value


def files_in(value: Any) -> set[str]:
    """The files that an encoded value names."""
    if isinstance(value, dict):
        return {value["file"]} if set(value) == {"file"} else files_in(list(value.values()))
    return set().union(*map(files_in, value)) if isinstance(value, list) else set()


def _arrays(item: Item) -> dict[str, Array]:
    if isinstance(item, Image):
        arrays, images = {}, {"image": item}
    else:
        arrays = {"matrix": item.matrix}
        images = {name: image for name, image in (("coefficients", item.coefficients), ("field", item.field)) if image}
    for name, image in images.items():
        arrays |= {name: image.values, f"{name}_matrix": image.grid.matrix}
    return arrays
