"""Slicer's .mrk.json. A carried file keeps all that it said but the positions."""

import copy
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import map_points
from mrfreg.runtime.arrays import Array

Document: TypeAlias = dict[str, Any]
SIGNS = {"LPS": np.array([1.0, 1.0, 1.0]), "RAS": np.array([-1.0, -1.0, 1.0])}
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def control_points(document: Document, path: Path, role: str) -> Iterator[tuple[Array, str, str]]:
    """The LPS position, the label and the description of each. One that is not placed is at NaN."""
    try:
        for markup in document["markups"]:
            to_lps = _to_lps(markup)
            for point in _points_of(markup):
                position = np.array(point["position"], float).reshape(3) if _is_placed(point) else np.full(3, np.nan)
                if _is_placed(point) and not np.isfinite(position).all():
                    raise ValueError
                yield to_lps * position, str(point.get("label", "")), str(point.get("description", ""))
    except (KeyError, TypeError, AttributeError, ValueError, IndexError):
        raise InputError(f"The {role} is not a Slicer markups file with a position for each point: {path}") from None


def point_list(positions: Array, labels: Sequence[str], descriptions: Sequence[str]) -> Document:
    points = [
        {"label": label, "description": description}
        | ({"positionStatus": "undefined"} if np.isnan(position).any() else {"position": _rounded(position)})
        for position, label, description in zip(positions, labels, descriptions, strict=True)
    ]
    return {"@schema": _SCHEMA, "markups": [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}]}


def moved(document: Document, positions: Array, rigid_near: Callable[[Array], Array]) -> Document:
    """With its points at LPS `positions`. A box or a plane keeps its size, and moves as its centre does."""
    document, remaining = {"@schema": _SCHEMA} | copy.deepcopy(document), iter(positions)
    for markup in document["markups"]:
        to_lps, motion = _to_lps(markup), None
        scale = np.diag([*to_lps, 1])
        if markup.get("type") in ("ROI", "Plane") and "center" in markup:
            motion = np.linalg.inv(scale) @ rigid_near(to_lps * markup["center"]) @ scale
        for point, position in zip(markup.get("controlPoints", ()), remaining, strict=False):
            if _is_placed(point):
                position = position / to_lps if motion is None else map_points(motion, np.array(point["position"]))
                point["position"] = _rounded(position)
        if not markup.get("controlPoints") and "center" in markup:
            next(remaining)
        if motion is not None:
            _move_shape(markup, motion)
        for measurement in markup.get("measurements", ()):  # Slicer works them out again
            measurement.pop("value", None)
            measurement.pop("controlPointValues", None)
    return document


def _move_shape(markup: Document, motion: Array) -> None:
    markup["center"] = _rounded(map_points(motion, np.array(markup["center"])))
    markup.setdefault("orientation", np.diag([1, 1, 1]).ravel().tolist())
    for key, size in (("normal", 3), ("orientation", 3), ("baseToNode", 4)):
        if key in markup:
            markup[key] = (motion[:size, :size] @ np.reshape(markup[key], (size, -1))).ravel().tolist()
    for point in markup.get("controlPoints", ()):
        if "orientation" in point:
            point["orientation"] = (motion[:3, :3] @ np.reshape(point["orientation"], (3, 3))).ravel().tolist()


def _points_of(markup: Document) -> list[Document]:
    return markup.get("controlPoints") or ([{"position": markup["center"]}] if "center" in markup else [])


def _is_placed(point: Document) -> bool:
    return bool(point.get("positionStatus", "defined") == "defined")


def _to_lps(markup: Document) -> Array:
    unit = markup.get("coordinateUnits", "mm")
    return np.asarray(
        SIGNS[markup.get("coordinateSystem", "LPS").upper()]
        * {"mm": 1.0, "um": 1e-3}[unit if isinstance(unit, str) else unit[0]]
    )


def _rounded(position: Array) -> list[float]:
    return list(np.round(position, 6).tolist())
