"""The energy of a run as a small picture, which a label can show."""

import base64
import io

from PIL import Image, ImageDraw

_WIDTH, _HEIGHT, _MARGIN, _CAPTION = 330, 90, 5, 14
_COLOURS = {"Linear": "#1f77b4", "Labelling": "#d95f02", "Polishing": "#2d8a45"}


def energy_plot(curves: dict[str, list[float]]) -> str:
    """Rich text. Each stage's curve has its own strip and its own scale, since their energies cannot be compared."""
    picture = Image.new("RGB", (2 * _WIDTH, 2 * _HEIGHT), "white")
    pen, strip, titled = ImageDraw.Draw(picture), 2 * _WIDTH / max(len(curves), 1), set()
    for number, (stage, energies) in enumerate(curves.items()):
        name = stage.replace(",", " ").split()[0]
        colour, low, span = _COLOURS.get(name, "black"), min(energies), max(energies) - min(energies)
        top, tall, wide = 2 * (_MARGIN + _CAPTION), 2 * (_HEIGHT - 2 * _MARGIN - _CAPTION), strip - 4 * _MARGIN
        points = [
            (
                number * strip + 2 * _MARGIN + wide * n / max(len(energies) - 1, 1),
                top + tall * (1 - (energy - low) / span if span else 0.5),
            )
            for n, energy in enumerate(energies)
        ]
        pen.line([(number * strip, top), (number * strip, 2 * _HEIGHT)], "#dddddd", 2)
        pen.line(points, colour, 4)
        if name not in titled:
            pen.text((number * strip + 2 * _MARGIN, 4), name, colour, font_size=21)
            titled.add(name)
    encoded = io.BytesIO()
    picture.reduce(2).save(encoded, "PNG")
    return f'<img src="data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}">'
