"""The report of a sequence: each frame's figures, and pictures of the worst frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np

from mrfreg.evaluation import metrics
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.evaluation.page import banner, figure, page, table
from mrfreg.evaluation.pictures import Pictures
from mrfreg.evaluation.report import places
from mrfreg.image.scan import Scan
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.pair import Pair
from mrfreg.transforms.transform import Transform

_COLUMNS = "Frame", "Match", "Shift", "Deformation: mean, largest", "Local volume ratio", "Places to distrust", "Doubts"


@dataclass(frozen=True)
class FrameFigures:
    match: float
    """The local correlation with the reference: 1 for equal scans."""
    figures: Metrics

    @staticmethod
    def of(reference: Scan, frame: Scan, transform: Transform) -> "FrameFigures":
        both = Comparison.of(Pair(reference, frame, transform.matrix), transform.deformation, reference.size_mm / 90)
        figures = metrics.evaluate(reference, frame, transform, metrics.Checks())
        return FrameFigures(both.mean_correlation(both.tissue), figures)


def worst_frame(frames: Sequence[FrameFigures | None], doubts: Sequence[Sequence[str]]) -> int:
    """A doubtful one before any other, and then the one that matches least. The reference has no figures."""
    return min(range(len(frames)), key=lambda n: (not doubts[n], one.match if (one := frames[n]) else np.inf))


def sequence_page(
    frames: Sequence[FrameFigures | None], doubts: Sequence[Sequence[str]], of_worst: Pictures | None
) -> str:
    worst, count = worst_frame(frames, doubts), sum(map(bool, doubts))
    parts = [
        banner("doubt", f"Doubtful: {count} of {len(frames)} frames.")
        if count
        else banner("sound", "No frame raised a doubt."),
        "<p>Frames count from 0. The match is a frame's local correlation with the reference after "
        "registration, where 1 is perfect. It shows which frame to look at, and is no proof of accuracy. "
        "No points or contours were checked.</p>",
        table(_COLUMNS, (_row(n, one, doubts[n], n == worst) for n, one in enumerate(frames))),
    ]
    if of_worst and (found := frames[worst]):
        parts += [
            f"<h2>The worst frame: {worst}</h2>",
            figure(
                of_worst.row("blend before"), "Before registration: the reference in green, and the frame in magenta."
            ),
            figure(of_worst.row("blend"), "After registration: grey where the two agree."),
            places(found.figures, of_worst),
        ]
    return page("Sequence report", parts)


def _row(number: int, frame: FrameFigures | None, doubts: Sequence[str], is_worst: bool) -> str:
    cells = [f"{number}{' (worst)' * is_worst}", "" if doubts else "reference", "", "", "", "", " ".join(doubts)]
    if frame:
        figures = frame.figures
        cells[1:3] = f"{frame.match:.2f}", f"{np.linalg.norm(figures['linear']['shift_lps_mm']):.1f} mm"
        if "jacobian" in figures:
            cells[3] = "{mean:.1f} mm, {max:.1f} mm".format_map(figures["deformation_mm"])
            cells[4] = "{min:.2f} to {max:.2f}".format_map(figures["jacobian"])
        cells[5] = str(len(figures["regions"]))
    return "".join(f"<td{' class=outside' * bool(doubts)}>{escape(text)}" for text in cells)
