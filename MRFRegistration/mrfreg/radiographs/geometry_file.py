"""The geometry of radiographs: a JSON file that places each one's source and pixels in the room."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.io.images import ImageSource, read_image
from mrfreg.io.text import read_json
from mrfreg.radiographs.projection import View

GeometrySource = str | PathLike[str] | Sequence[Mapping[str, Any]]
_KEYS = ("source", "first_pixel", "next_column", "next_row")


def read_views(images: Sequence[ImageSource], geometry: GeometrySource) -> list[View]:
    listed = read_json(Path(geometry), "geometry") if isinstance(geometry, str | PathLike) else geometry
    if not isinstance(listed, Sequence) or len(listed) != len(images) or not images:
        raise InputError(
            f"The geometry must be a list with one entry for each radiograph, of which there are {len(images)}."
        )
    return [
        _view(read_image(image, "radiograph"), entry, n)
        for n, (image, entry) in enumerate(zip(images, listed, strict=True), 1)
    ]


def _view(image: Image, entry: Any, number: int) -> View:
    try:
        source, first, column, row = np.array([entry[key] for key in _KEYS], float).reshape(4, 3)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"Entry {number} of the geometry needs three numbers for each of {', '.join(_KEYS)}."
        ) from None
    normal = np.cross(column, row)
    if not abs(normal @ (source - first)) > 1e-9:
        raise InputError(f"Entry {number} of the geometry has a flat detector, or its source in the detector's plane.")
    if image.grid.shape[0] > 1 or min(image.grid.shape[1:]) < 16 or not 0 < np.ptp(image.values) < np.inf:
        raise InputError(f"Radiograph {number} must be a 2D image, 16 pixels or more each way, and not blank.")
    matrix = np.eye(4)
    matrix[:3] = np.transpose([normal / np.linalg.norm(normal), row, column, first])
    return View(Image(image.values, Grid(image.grid.shape, matrix)), source)
