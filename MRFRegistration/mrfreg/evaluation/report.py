"""report.json, and report.html for a physicist to sign.

Unless the user asks for the identity, neither holds a file name, a volume name or a header field: any of those may
identify a patient.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from mrfreg import __version__
from mrfreg.config.settings import Settings
from mrfreg.evaluation import report_rows
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.evaluation.page import banner, figure, folded, marked, page, table
from mrfreg.evaluation.pictures import Pictures
from mrfreg.evaluation.verdict import ACCURACY_LEVELS, Verdict
from mrfreg.evaluation.views import SOFT_TISSUE_HU
from mrfreg.image.grid import Image
from mrfreg.image.kinds import Kind
from mrfreg.runtime.arrays import Array

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Report:
    transform_digest: str
    """Ties the report, and so its verdict, to one transform."""
    doubts: tuple[str, ...]
    figures: Metrics
    settings: Settings | None
    verdict: Verdict | None = None
    scan_digests: Sequence[str] = ()
    identity: Mapping[str, str] = field(default_factory=dict)

    def write(self, folder: Path, pictures: Pictures) -> None:
        stored: dict[str, Any] = {"format": "mrfreg-report", "format_version": FORMAT_VERSION, "version": __version__}
        stored |= asdict(self)
        stored |= {key: one and one.as_dict() for key, one in (("settings", self.settings), ("verdict", self.verdict))}
        for key in ("regions", "used"):
            stored[key] = stored["figures"].pop(key)
        (folder / "report.json").write_text(json.dumps(stored, indent=2) + "\n", "utf-8")
        (folder / "report.html").write_text(self.page(pictures), "utf-8", "replace")

    def page(self, pictures: Pictures) -> str:
        parts = [
            *(f"<p><b>{escape(what)}:</b> {escape(text)}</p>" for what, text in self.identity.items()),
            *self._banners(),
            self._coverage(),
            places(self.figures, pictures),
            *self._pictures(pictures),
            self._structures(),
            self._figures(),
            self._signature(),
            folded("More pictures", "".join(self._more_pictures(pictures))),
            self._settings(),
        ]
        return page("Registration report", parts)

    def _banners(self) -> Iterator[str]:
        if self.verdict:
            style, word = ("sound", "Accepted") if self.verdict.accepted else ("doubt", "Rejected")
            yield banner(style, f"{word} by the user.", self.verdict.comment)
        else:
            yield banner("notice", "Not yet accepted or rejected.")
        yield from (banner("doubt", "Doubtful.", doubt) for doubt in self.doubts)
        is_unconfirmed = not self.doubts and self.figures.get("one_patient") == "unconfirmed"
        if is_unconfirmed:
            yield banner("notice", report_rows.UNCONFIRMED)
        if outside := [row.what for row in report_rows.report_rows(self.figures) if row.within is False]:
            yield banner("doubt", "Out of tolerance.", "; ".join(outside[:6]) + ("; and more." if outside[6:] else "."))
        elif not self.doubts and self.figures.get("regions"):
            yield banner("notice", "The result as a whole raised no doubt, but there are places to distrust.")
        elif not self.doubts and not is_unconfirmed:
            yield banner("sound", "The automatic checks raised no doubt.", "Look at the pictures too.")

    def _coverage(self) -> str:
        figures = self.figures
        is_searched = self.settings is None or (
            self.settings.linear.search == "global" and self.settings.linear_model != "none"
        )
        checks = {
            "the overlap and the agreement of edges": True,
            "other poses that might fit better": is_searched,
            "a mirror image or a wrong scale": bool(self.settings and self.settings.subjects == "same"),
            "that the scans are of one patient": figures.get("one_patient") in ("patient_id", "detail"),
            "local mismatch": True,
            "the error at independent points": "landmarks_mm" in figures,
            "independent contours": any(
                "dice" in one and not one.get("is_guiding") for one in figures.get("structures", ())
            ),
        }
        if "jacobian" in figures:
            checks |= {
                "folding and change of volume": True,
                "a full registration the other way": "inverse_consistency_mm" in figures,
            }
        lists = {
            lead: [what for what, is_done in checks.items() if is_done == wanted]
            for lead, wanted in (("Checked", True), ("Not checked", False))
        }
        return "".join(f"<p><b>{lead}:</b> {'; '.join(items)}.</p>" for lead, items in lists.items() if items)

    def _focus(self) -> tuple[Array | None, str]:
        """The point that the pictures pass through, and its name."""
        if target := self.figures.get("target_lps_mm"):
            return np.array(target), "the target"
        if placed := [one for one in self.figures.get("structures", ()) if "centre_lps_mm" in one]:
            worst = min(placed, key=lambda one: (one.get("dice", 2), one["carried_ml"]))
            return np.array(worst["centre_lps_mm"]), worst["name"]
        return None, "the middle of the shared anatomy"

    def _pictures(self, pictures: Pictures) -> Iterator[str]:
        centre, name = self._focus()
        has_ct = any(image.kind is Kind.CT for image in pictures.images)
        window = " CT is shown from {} to {} HU.".format(*SOFT_TISSUE_HU) if has_ct else ""
        lines = " Green contours were drawn on the fixed scan, and magenta ones are carried from the moving scan."
        yield f"<h2>Through {escape(name)}</h2>"
        yield figure(
            pictures.row("edges", centre),
            f"The fixed scan. The moving scan's edges, in amber, should follow its anatomy.{window}",
        )
        yield figure(
            pictures.row("checkerboard", centre),
            "The two scans in alternate tiles. Anatomy should run on from tile to tile."
            + lines * bool(pictures.structures),
        )

    def _more_pictures(self, pictures: Pictures) -> Iterator[str]:
        captions = {
            "blend before": "Before registration: the fixed scan in green, and in magenta any of the moving scan.",
            "blend": "After registration: the fixed scan in green, and the moving scan in magenta.",
            "subtraction": "For scans of one kind: red where the moving scan is brighter, and blue where darker.",
        }
        if "jacobian" in self.figures:
            captions["grid"] = "A regular grid as the deformation bends it."
            captions["jacobian"] = (
                "The volume in the moving scan: blue is half or less, white unchanged, red double or more."
            )
        return (figure(pictures.row(view, self._focus()[0], 220), caption) for view, caption in captions.items())

    def _structures(self) -> str:
        if not (structures := self.figures.get("structures")):
            return ""
        rows = (
            f"<td>{escape(one['name'])}"
            + f"<br><small>It {report_rows.GUIDING}.</small>" * one.get("is_guiding", False)
            + "".join(f"<td>{marked(cell)}" for cell in report_rows.structure_cells(one, self.figures))
            for one in structures
        )
        limits = "Tolerances: Dice {dice:g}; surface distance {surface_mm:g} mm, with 95% within {surface_95_mm:g} mm."
        note = f"<p><small>{limits.format_map(report_rows.tolerances_of(self.figures))}</small></p>"
        return f"<h2>Structures</h2>{table(('Name', *report_rows.STRUCTURE_COLUMNS), rows)}{note}"

    def _figures(self) -> str:
        rows = (
            f"<p><b>{escape(row.what)}:</b> {marked(row)}"
            + f" <small>(tolerance: {escape(row.tolerance)})</small>" * bool(row.tolerance)
            for row in report_rows.overall_rows(self.figures)
        )
        return f'<h2>Figures</h2><div class="figures">{"".join(rows)}</div>'

    def _signature(self) -> str:
        verdict = self.verdict or Verdict(False)
        level = "" if verdict.level is None else ACCURACY_LEVELS[verdict.level]
        fields = {
            "Intended use": verdict.intended_use, "Accuracy level (TG-132, 0 to 4)": level,
            "Checked by": verdict.signer, "Date": verdict.date, "Signature": "",
        }  # fmt: skip
        boxes = "".join(f"<p><small>{what}</small>{escape(text)}</p>" for what, text in fields.items())
        names = zip(
            ("fixed scan", "moving scan", "transform"), (*self.scan_digests, self.transform_digest), strict=True
        )
        prints = ", ".join(f"{what} {digest}" for what, digest in names)
        return f'<h2>Sign-off</h2><div class="signature">{boxes}</div><p><small>Fingerprints: {prints}.</small></p>'

    def _settings(self) -> str:
        if not self.settings:
            return ""
        used = self.figures.get("used", {})
        rows = (
            f"<td>{escape(key)}<td>{escape(str(value))}<td>{escape(str(used.get(key, '')))}"
            for key, value in self.settings.as_dict().items()
            if self.settings.applies(key) and (self.figures["guided_by"] or key not in ("point_weight", "prior_weight"))
        )
        return folded("Settings", table(("Setting", "Asked for", "Used, if other"), rows))


def places(figures: Metrics, pictures: Pictures) -> str:
    shown = [
        figure(
            pictures.close_up(np.array(region["centre_lps_mm"]), region["size_mm"]),
            f"{number}. {region['reason']} {report_rows.place_of(region)}.",
            "place",
        )
        for number, region in enumerate(figures.get("regions", ()), 1)
    ]
    heading = "<h2>Places to distrust, worst first <small>(fixed scan, then registered moving scan)</small></h2>"
    return f'{heading}<div class="places">{"".join(shown)}</div>' if shown else ""


def scan_digest(image: Image) -> str:
    """A fingerprint of the voxels and where they lie, whatever the order in which they were stored."""
    image = image.in_standard_order()
    total = hashlib.sha256(np.rint(100 * image.grid.corners).astype("<i8").tobytes())
    for plane in image.values:
        total.update(np.ascontiguousarray(plane).data)
    return total.hexdigest()[:16]
