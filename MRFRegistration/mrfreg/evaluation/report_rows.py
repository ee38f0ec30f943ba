"""The metrics in words, beside the usual tolerances (after AAPM TG-132). Loads without numba."""

from collections.abc import Iterator
from dataclasses import dataclass

from mrfreg.evaluation.metric_types import Distances, Metrics

_DICE, _SURFACE_MM = 0.8, 3.0


@dataclass(frozen=True)
class ReportRow:
    what: str
    value: str
    tolerance: str = ""
    within: bool | None = None


def report_rows(figures: Metrics) -> Iterator[ReportRow]:
    voxel_mm = figures["largest_voxel_mm"]

    def distance(what: str, summary: Distances | None, judged: str = "", note: str = "") -> Iterator[ReportRow]:
        """`judged` is "mean" or "all": which of the distances should be within a voxel."""
        if summary:
            value = f"mean {summary['mean']:.2f} mm, largest {summary['max']:.2f} mm{note}"
            is_within = (summary["mean"] if judged == "mean" else summary["max"]) <= voxel_mm
            tolerance = f"{judged} within the largest voxel, {voxel_mm:.1f} mm"
            yield ReportRow(what, value, tolerance, is_within) if judged else ReportRow(what, value)

    if figures["guided_by"]:
        yield ReportRow("Guided by", ", ".join(figures["guided_by"]))
    for number, region in enumerate(figures.get("regions", ()), 1):
        place = f"{_triple(region['centre_lps_mm'], ' mm', 0)}, {region['size_mm']:.0f} mm across"
        yield ReportRow(f"Place to distrust {number}", f"{place}. {region['reason']}")
    if landmarks := figures.get("landmarks_mm"):
        each = landmarks["each"]
        yield from distance(
            f"Landmark error, {len(each)} pairs", landmarks, "mean", f" (pair {each.index(max(each)) + 1})"
        )
        yield from distance("Landmark error before", figures.get("landmarks_before_mm"))
    for row in figures.get("structures", ()):
        yield ReportRow(f"{row['name']}: Dice", f"{row['dice']:.3f}", f"{_DICE} to 0.9, by size", row["dice"] >= _DICE)
        if "mean_surface_mm" in row:
            value = f"mean {row['mean_surface_mm']:.2f} mm, 95% within {row['surface_95_mm']:.2f} mm"
            yield ReportRow(
                f"{row['name']}: surface distance", value, "mean 2 to 3 mm", row["mean_surface_mm"] <= _SURFACE_MM
            )
        volumes = (
            f"fixed {row['fixed_ml']:.2f} ml; moving {row['moving_ml']:.2f} ml, carried {row['carried_ml']:.2f} ml"
        )
        yield ReportRow(f"{row['name']}: volume", volumes)
    yield from distance("Inverse consistency", figures.get("inverse_consistency_mm"), "mean")
    if jacobian := figures.get("jacobian"):
        yield ReportRow(
            "Folded voxels within layers" if jacobian.get("within_layers") else "Folded voxels",
            str(jacobian["folded_voxels"]),
            "none",
            jacobian["folded_voxels"] == 0,
        )
        yield ReportRow("Local volume ratio", f"{jacobian['min']:.2f} to {jacobian['max']:.2f}")
    yield from distance("Deformation", figures.get("deformation_mm"))
    yield from distance("Residual of the inverse", figures.get("inverse_residual_mm"), "all")
    overlap, linear = figures["overlap"], figures["linear"]
    yield ReportRow(
        "Overlap", f"{overlap['of_fixed']:.0%} of the fixed anatomy, {overlap['of_moving']:.0%} of the moving"
    )
    centre = _triple(linear["centre_lps_mm"], " mm", 1)
    yield ReportRow(
        "Shift, fixed to moving", f"{_triple(linear['shift_lps_mm'], ' mm')}, at the fixed centre ({centre})"
    )
    yield ReportRow("Rotation about L, then P, then S", _triple(linear["rotation_lps_degrees"], "°"))
    if any(abs(scale - 1) > 1e-4 for scale in linear["scales"]):
        yield ReportRow("Principal scales", ", ".join(f"{scale:.3f}" for scale in linear["scales"]))


def _triple(values: list[float], unit: str, digits: int = 2) -> str:
    return ", ".join(f"{axis} {value:z.{digits}f}{unit}" for axis, value in zip("LPS", values, strict=True))
