"""report.json and a self-contained report.html.

Neither holds a file name, a volume name or a header field: any of those may identify a patient.
"""

import base64
import io
import json
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path
from typing import Any

from mrfreg import __version__
from mrfreg.config.schema import Value
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.evaluation.pictures import Pictures
from mrfreg.evaluation.report_rows import report_rows

FORMAT_VERSION = 1
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1c1c1c }
table { border-collapse: collapse; width: 100% }
td, th { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #ddd; vertical-align: top }
figure { margin: 0 0 1rem; position: relative; break-inside: avoid } img { max-width: 100%; display: block }
.sound, .doubt { padding: .6rem 1rem; border-left: .4rem solid; white-space: pre-wrap; overflow-wrap: anywhere }
.sound { background: #e9f5ea; border-color: #2d7a36 } .doubt { background: #fdecea; border-color: #b3261e }
.outside { color: #b3261e; font-weight: 600 }
.flicker img + img { position: absolute; top: 0 } .flicker:hover img + img { animation: flicker 1s steps(1) infinite }
@keyframes flicker { 50% { opacity: 0 } }
"""


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    comment: str = ""

    @property
    def doubts(self) -> tuple[str, ...]:
        """What a rejection comes to wherever the transform is used."""
        return () if self.accepted else ("This transform was rejected by the user who checked it.",)


@dataclass(frozen=True)
class Report:
    transform_digest: str
    """Ties the report, and so its verdict, to one transform."""
    doubts: tuple[str, ...]
    figures: Metrics
    settings: dict[str, Value] | None
    verdict: Verdict | None = None

    def write(self, folder: Path, pictures: Pictures) -> None:
        stored: dict[str, Any] = {
            "format": "mrfreg-report",
            "format_version": FORMAT_VERSION,
            "version": __version__,
        } | asdict(self)
        for key in ("regions", "used"):
            stored[key] = stored["figures"].pop(key)
        (folder / "report.json").write_text(json.dumps(stored, indent=2) + "\n", "utf-8")
        (folder / "report.html").write_text(self.page(pictures), "utf-8", "replace")

    def page(self, pictures: Pictures) -> str:
        parts = [
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
            f"<title>Registration report</title><style>{_STYLE}</style><h1>Registration report</h1>",
            *(f'<p class="doubt"><b>Doubtful.</b> {escape(doubt)}</p>' for doubt in self.doubts),
            ""
            if self.doubts or any(row.within is False for row in report_rows(self.figures))
            else '<p class="sound">The automatic checks raised no doubt. Look at the pictures too.</p>',
            self._verdict(),
            f"<h2>Figures</h2>{self._figures()}<h2>Pictures</h2>",
            *self._pictures(pictures),
            self._settings(),
            f"<p>MRFRegistration {__version__} is research software, not a medical device. Tolerances follow secondary",
            "accounts of AAPM TG-132 and are a guide, not a claim of conformance.</p></html>",
        ]
        return "\n".join(parts)

    def _verdict(self) -> str:
        if not self.verdict:
            return "<p>Not yet accepted or rejected.</p>"
        style, word = ("sound", "Accepted") if self.verdict.accepted else ("doubt", "Rejected")
        return f'<p class="{style}"><b>{word} by the user.</b> {escape(self.verdict.comment)}</p>'

    def _figures(self) -> str:
        marks = {None: "<td>", True: "<td>within", False: '<td class="outside">outside'}
        rows = (
            f"<tr><td>{escape(row.what)}<td>{escape(row.value)}<td>{escape(row.tolerance)}{marks[row.within]}"
            for row in report_rows(self.figures)
        )
        return f"<table><tr><th>Check<th>Result<th>Usual tolerance<th>{''.join(rows)}</table>"

    def _pictures(self, pictures: Pictures) -> list[str]:
        def image(view: str, before: bool = False) -> str:
            encoded = io.BytesIO()
            pictures.row(view, before).save(encoded, "JPEG", quality=88, subsampling=0)
            return f'<img alt="{view}" src="data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}">'

        shown = {
            "Before, as the headers place them: fixed in green, moving in magenta (absent if it lay elsewhere).": image(
                "blend", before=True
            ),
            "After: the same.": image("blend"),
            "The moving scan's edges on the fixed scan.": image("edges"),
            "Checkerboard: outlines should run on from tile to tile.": image("checkerboard"),
            "Point at the picture to flicker between the two scans.": image("fixed") + image("moving"),
            "Moving less fixed, red where it is brighter. Meaningful within one modality.": image("subtraction"),
        }
        if "jacobian" in self.figures:
            shown["A regular grid under the deformation."] = image("grid")
            shown["Moving volume over fixed volume: blue is half or less, white the same, red double or more."] = image(
                "jacobian"
            )
        return [
            f'<figure class="flicker">{images}<figcaption>{caption}</figcaption></figure>'
            for caption, images in shown.items()
        ]

    def _settings(self) -> str:
        if not self.settings:
            return ""
        used = self.figures.get("used", {})
        rows = "".join(
            f"<tr><td>{escape(key)}<td>{escape(str(value))}<td>{escape(str(used.get(key, '')))}"
            for key, value in self.settings.items()
        )
        return f"<h2>Settings</h2><table><tr><th>Setting<th>Asked for<th>Used, if other{rows}</table>"
