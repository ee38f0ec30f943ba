"""Small pictures that a label can show: the cost of a run as it falls, and the label space."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from slicer.i18n import tr as _

from mrfreg.config.label_levels import label_levels, pattern, pattern_name
from mrfreg.config.settings import Settings

# In pixels of the drawing, which is twice the size at which it is shown.
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 680, 240, 84, 34, 54
_COLOURS = {"Linear": "#1f77b4", "Coarse": "#d95f02", "Fine": "#2d8a45"}
_FONT = ImageFont.load_default(20)


def energy_plot(curves: dict[str, list[float]]) -> str:
    """Rich text. Levels' energies cannot be compared, so each falls from its own highest to its own lowest."""
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    pen, base, titled, done = ImageDraw.Draw(picture), _HEIGHT - _BOTTOM, set(), 0
    strip = (_WIDTH - _LEFT - 24) / max(len(curves), 1)
    for number, (stage, energies) in enumerate(curves.items()):
        name, left = stage.replace(",", " ").split()[0], _LEFT + number * strip
        colour, span = _COLOURS.get(name, "black"), max(energies) - min(energies)
        heights = (np.array(energies) - min(energies)) / (span or 1)
        across = left + np.linspace(0, strip - 6, len(energies))
        pen.line([(left + strip, _TOP), (left + strip, base + 6)], "#cccccc", 2)
        pen.line(list(zip(across.tolist(), (base - 4 - (base - 4 - _TOP) * heights).tolist(), strict=True)), colour, 4)
        pen.text((left + strip, base + 8), str(done := done + len(energies)), "black", _FONT, "ma")
        if name not in titled:
            pen.text((left + 4, 4), name, colour, _FONT)
            titled.add(name)
    pen.line([(_LEFT, _TOP), (_LEFT, base), (_WIDTH - 24, base)], "black", 2)
    for place, text in (
        ((_LEFT - 6, _TOP), _("highest")),
        ((_LEFT - 6, (_TOP + base) / 2), _("Cost")),
        ((_LEFT - 6, base - 8), _("lowest")),
    ):
        pen.text(place, text, "black", _FONT, "rm")
    pen.text(((_LEFT + _WIDTH) / 2, _HEIGHT - 4), _("Steps so far"), "black", _FONT, "md")
    return _rich_text(picture)


def label_space_plot(settings: Settings) -> str:
    """Rich text: one plane of the first level's shifts around a control point, with its neighbours to scale."""
    if not (settings.deforms and (levels := label_levels(settings))):
        return ""
    level, name = levels[0], pattern_name(settings)
    steps = (
        np.outer(np.arange(level.steps + 1), [1, 0, 0])
        if name == "gradient"
        else pattern(name, level.steps, np.arange(3) < 2)
    )
    reach_mm, middle = level.steps * level.step_mm, _HEIGHT / 2
    scale = (middle - 14) / max(reach_mm, level.grid_mm)
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    pen = ImageDraw.Draw(picture)
    for at in middle + scale * level.grid_mm * np.arange(-1, 2):
        pen.line([(at, 4), (at, _HEIGHT - 4)], "#bbbbbb", 2)
        pen.line([(4, at), (_HEIGHT - 4, at)], "#bbbbbb", 2)
    radius = float(np.clip(scale * level.step_mm / 3, 1.5, 5))
    for x, y in (middle + scale * level.step_mm * steps[:, :2]).tolist():
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), _COLOURS["Coarse"])
    pen.line([(middle, middle), (middle + scale * reach_mm, middle)], "black", 3)
    pen.text((_HEIGHT + 16, middle - 50), _("Black: the reach, {mm:.3g} mm").format(mm=reach_mm), "black", _FONT, "lm")
    pen.text(
        (_HEIGHT + 16, middle),
        _("Dots: trial shifts, {mm:.3g} mm apart").format(mm=level.step_mm),
        _COLOURS["Coarse"],
        _FONT,
        "lm",
    )
    pen.text(
        (_HEIGHT + 16, middle + 50), _("Grey: the grid, {mm:.3g} mm").format(mm=level.grid_mm), "#666666", _FONT, "lm"
    )
    return _rich_text(picture)


def _rich_text(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.reduce(2).save(encoded, "PNG")
    return f'<img src="data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}">'
