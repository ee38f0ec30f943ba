"""The views as colour pictures, each a row of orthogonal slices."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont

from mrfreg.evaluation.structure_matches import Structures
from mrfreg.evaluation.views import Views, changes, slices_through
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.scan import Scan
from mrfreg.image.segmentation import Mask
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.resample import resample_labels
from mrfreg.transforms.transform import Transform

_GREEN, _MAGENTA = (0.1, 1.0, 0.3), (1.0, 0.3, 1.0)
_MOST_OUTLINED = 40


def _grey(values: Array) -> Array:
    return np.repeat(values[..., None], 3, -1)


def _overlay(colours: Array, lines: Array, colour: tuple[float, ...] = (1.0, 0.75, 0.0)) -> Array:
    return np.where(lines[..., None], colour, colours)


def _signed(values: Array) -> Array:
    """Blue at -1, white at 0, red at 1."""
    values = np.clip(values, -1, 1)[..., None]
    return np.asarray(1 - np.abs(values) * np.where(values > 0, (0.2, 0.9, 0.9), (0.9, 0.6, 0.2)))


def blend(fixed: Array, moving: Array) -> Picture.Image:
    """Two 2D arrays about zero, in green and magenta: grey where they agree."""
    green, magenta = (np.clip(0.5 + one / (5 * one.std() + 1e-9), 0, 1) for one in (fixed, moving))
    return Picture.fromarray(np.rint(255 * np.stack([magenta, green, magenta], -1)).astype(np.uint8))


@dataclass(frozen=True, eq=False)
class Pictures:
    images: tuple[Image, Image]
    scans: tuple[Scan, Scan]
    transform: Transform
    before: Transform
    """The pose that the headers give."""
    structures: Structures = ()

    def row(self, view: str, centre: Array | None = None, pixels: int = 300) -> Picture.Image:
        """Three slices of the shared anatomy, through its middle or through `centre`."""
        box = self._shared_box
        grids = slices_through(box, box.centre if centre is None else centre, pixels)
        tiles = [self._tile(view, grid) for grid in grids]
        sheet, left = Picture.new("RGB", (sum(tile.width + 4 for tile in tiles) - 4, max(t.height for t in tiles))), 0
        for tile, grid in zip(tiles, grids, strict=True):
            sheet.paste(tile, (left, (sheet.height - tile.height) // 2))
            _annotate(sheet, grid, left, tile.width)
            left += tile.width + 4
        return sheet

    def close_up(self, centre: Array, size_mm: float, pixels: int = 130) -> Picture.Image:
        """The fixed and the moving scan side by side around a place, which is ringed."""
        scan = self.scans[0]
        side_mm, wide = max(3 * size_mm, scan.size_mm / 3), scan.grid.non_singleton_axes
        in_plane = wide if scan.grid.is_flat else np.array([False, True, True])
        step = np.where(in_plane, side_mm / pixels / scan.grid.spacing_mm, 1)
        first = wide * (map_points(scan.grid.inverse, centre) - in_plane * step * (pixels - 1) / 2)
        grid, sheet = (
            scan.grid.window(first, np.where(in_plane, pixels, 1), step),
            Picture.new("RGB", (2 * pixels + 4, pixels)),
        )
        for left, view in ((0, "fixed"), (pixels + 4, "moving")):
            sheet.paste(self._tile(view, grid), (left, 0))
            near, far = (pixels / 2 + sign * 0.8 * size_mm / side_mm * pixels for sign in (-1, 1))
            ImageDraw.Draw(sheet).ellipse((left + near, near, left + far, far), None, "red")
            _annotate(sheet, grid, left, pixels)
        return sheet

    def before_and_after(self) -> Picture.Image:
        rows = {"Before": self.row("edges before"), "After": self.row("edges")}
        width, height = rows["After"].size
        sheet = Picture.new("RGB", (width, 2 * height))
        for number, (title, row) in enumerate(rows.items()):
            sheet.paste(row, (0, number * height))
            ImageDraw.Draw(sheet).text((8, number * height + 6), title, "white", ImageFont.load_default(18))
        return sheet

    @cached_property
    def _shared_box(self) -> Grid:
        fixed, moving = self.scans
        points = fixed.anatomy_points[:: 1 + len(fixed.anatomy_points) // 5000]
        shared = points[moving.grid.contains(self.transform.to_moving(points))]
        return fixed.grid.around(shared if len(shared) > 50 else points, 0)

    def _tile(self, view: str, grid: Grid) -> Picture.Image:
        """As a radiologist sees it: superior or anterior up, and the patient's left on the right."""
        across = int(np.argmin(grid.non_singleton_axes))
        colours = self._colours(view, grid).take(0, across)
        return Picture.fromarray(np.rint(255 * np.clip(colours[::-1] if across else colours, 0, 1)).astype(np.uint8))

    def _colours(self, view: str, grid: Grid) -> Array:
        view, _, when = view.partition(" ")
        whole_range = Views(*self.scans, self.before if when else self.transform, grid)
        windowed = replace(whole_range, originals=self.images)
        match view:
            case "fixed" | "moving":
                return _grey(getattr(windowed, view))
            case "blend":
                return np.stack([whole_range.moving, whole_range.fixed, whole_range.moving], -1)
            case "edges":
                return _overlay(_grey(windowed.fixed), whole_range.edges())
            case "checkerboard":
                return self._outlined(_grey(windowed.checkerboard()), grid)
            case "subtraction":
                return _signed(2 * whole_range.subtraction())
            case "grid":
                return _overlay(_grey(windowed.moving), whole_range.deformation_grid())
        return _signed(np.log2(np.maximum(whole_range.jacobian(), 1e-3)))

    def _outlined(self, colours: Array, grid: Grid) -> Array:
        for one in self.structures[:_MOST_OUTLINED]:
            for drawn, transform, colour in ((one.fixed, Transform(), _GREEN), (one.moving, self.transform, _MAGENTA)):
                if labels := drawn.image() if isinstance(drawn, Mask) else drawn:
                    colours = _overlay(colours, changes(resample_labels(labels, transform, grid).values), colour)
        return colours


def _annotate(sheet: Picture.Image, grid: Grid, left: int, width: int) -> None:
    """Which way the patient lies at each side, and a scale."""
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    axis = int(np.flatnonzero(grid.non_singleton_axes)[-1])
    towards = grid.axes[:, axis]
    nearest = int(np.abs(towards).argmax())
    marks = ("RL", "AP", "IS")[nearest][:: 1 if towards[nearest] > 0 else -1]
    pixel_mm, bottom = float(grid.spacing_mm[axis]), sheet.height - 5
    power = 10 ** np.floor(np.log10(width * pixel_mm / 3))
    length_mm = max(step * power for step in (1, 2, 5) if step * power <= width * pixel_mm / 3)
    pen.line([(left + 5, bottom), (left + 5 + length_mm / pixel_mm, bottom)], "white", 2)
    words = [((left + 3, sheet.height / 2), marks[0], "lm"), ((left + width - 3, sheet.height / 2), marks[1], "rm")]
    for place, text, anchor in (*words, ((left + 5, bottom - 3), f"{length_mm:g} mm", "ls")):
        pen.text(place, text, "white", font, anchor, stroke_width=1, stroke_fill="black")
