"""The views as colour pictures, each a row of orthogonal slices."""

from collections.abc import Callable

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont

from mrfreg.evaluation.views import Views, central_slices
from mrfreg.image.scan import Scan
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.transform import Transform


def _grey(values: Array) -> Array:
    return np.repeat(values[..., None], 3, -1)


def _overlay(values: Array, lines: Array) -> Array:
    return np.where(lines[..., None], (1.0, 0.75, 0.0), _grey(values))


def _signed(values: Array) -> Array:
    """Blue at -1, white at 0, red at 1."""
    values = np.clip(values, -1, 1)[..., None]
    return np.asarray(1 - np.abs(values) * np.where(values > 0, (0.2, 0.9, 0.9), (0.9, 0.6, 0.2)))


COLOURINGS: dict[str, Callable[[Views], Array]] = {
    "fixed": lambda views: _grey(views.fixed),
    "moving": lambda views: _grey(views.moving),
    "blend": lambda views: np.stack([views.moving, views.fixed, views.moving], -1),
    "checkerboard": lambda views: _grey(views.checkerboard()),
    "edges": lambda views: _overlay(views.fixed, views.edges()),
    "subtraction": lambda views: _signed(2 * views.subtraction()),
    "grid": lambda views: _overlay(views.moving, views.deformation_grid()),
    "jacobian": lambda views: _signed(np.log2(np.maximum(views.jacobian(), 1e-3))),
}


def blend(fixed: Array, moving: Array) -> Picture.Image:
    """Two 2D arrays about zero, in green and magenta: grey where they agree."""
    green, magenta = (np.clip(0.5 + one / (5 * one.std() + 1e-9), 0, 1) for one in (fixed, moving))
    return Picture.fromarray(np.rint(255 * np.stack([magenta, green, magenta], -1)).astype(np.uint8))


class Pictures:
    def __init__(self, fixed: Scan, moving: Scan, transform: Transform, before: Transform) -> None:
        slices = central_slices(fixed, moving, transform)
        self._after = [Views(fixed, moving, transform, grid) for grid in slices]
        self._before = [Views(fixed, moving, before, grid) for grid in slices]

    def row(self, view: str, before: bool = False) -> Picture.Image:
        """Slices as a radiologist sees them: superior or anterior up, the patient's left on the right."""
        tiles = []
        for views in self._before if before else self._after:
            across = int(np.argmin(views.grid.non_singleton_axes))
            tile = COLOURINGS[view](views).take(0, across)
            tiles.append(tile[::-1] if across else tile)
        height = max(len(tile) for tile in tiles)
        padded = [
            np.pad(tile, (((height - len(tile)) // 2, (height - len(tile) + 1) // 2), (2, 2), (0, 0))) for tile in tiles
        ]
        return Picture.fromarray(np.rint(255 * np.clip(np.concatenate(padded, 1), 0, 1)).astype(np.uint8))

    def before_and_after(self) -> Picture.Image:
        rows = {"Before": self.row("edges", before=True), "After": self.row("edges")}
        width, height = rows["After"].size
        sheet = Picture.new("RGB", (width, 2 * height))
        for number, (title, row) in enumerate(rows.items()):
            sheet.paste(row, (0, number * height))
            ImageDraw.Draw(sheet).text((8, number * height + 6), title, "white", ImageFont.load_default(18))
        return sheet
