"""The metrics in words, beside their tolerances. Loads without numba."""

from collections.abc import Iterator
from dataclasses import dataclass

from mrfreg.evaluation.metric_types import Distances, Metrics, Region, StructureMatch
from mrfreg.evaluation.verdict import all_tolerances

STRUCTURE_COLUMNS = "Volume before, after", "Dice", "Surface distance", "Jacobian (before / after)"
GUIDING = "guided the result, so this is no evidence"
UNCONFIRMED = "Neither patient IDs nor fine detail show that the two scans are of one patient: check that they are."
_ONE_PATIENT = {
    "patient_id": "the patient IDs are the same",
    "detail": "fine detail matches",
    "unconfirmed": "not confirmed by patient IDs or by fine detail",
}


@dataclass(frozen=True)
class ReportRow:
    what: str
    value: str
    tolerance: str = ""
    within: bool | None = None


def report_rows(figures: Metrics) -> Iterator[ReportRow]:
    """Everything, as one list."""
    for number, region in enumerate(figures.get("regions", ()), 1):
        yield ReportRow(f"Place to distrust {number}", f"{place_of(region)}. {region['reason']}")
    for structure in figures.get("structures", ()):
        note = f" ({GUIDING})" if structure.get("is_guiding") else ""
        for cell in structure_cells(structure, figures):
            if cell.value:
                yield ReportRow(f"{structure['name']}: {cell.what}", cell.value + note, cell.tolerance, cell.within)
    yield from overall_rows(figures)


def place_of(region: Region) -> str:
    return f"{_triple(region['centre_lps_mm'], ' mm', 0)}, {region['size_mm']:.0f} mm across"


def tolerances_of(figures: Metrics) -> dict[str, float]:
    return all_tolerances(figures.get("tolerances", {}), figures["largest_voxel_mm"])


def structure_cells(row: StructureMatch, figures: Metrics) -> list[ReportRow]:
    """One for each of `STRUCTURE_COLUMNS`, with no value where there is none."""
    limits = tolerances_of(figures)

    def judged(is_within: bool) -> bool | None:
        """For a contour that guided the result, a good figure proves nothing, but a bad one does."""
        return None if is_within and row.get("is_guiding") else is_within

    drawn = f"; drawn on the fixed scan {row['fixed_ml']:.2f} ml" if "fixed_ml" in row else ""
    dice, surface = ReportRow("Dice", ""), ReportRow("surface distance", "")
    if "dice" in row:
        is_within = judged(row["dice"] >= limits["dice"])
        dice = ReportRow(dice.what, f"{row['dice']:.3f}", f"at least {limits['dice']:g}", is_within)
    if "mean_surface_mm" in row:
        value = f"mean {row['mean_surface_mm']:.2f} mm, 95% within {row['surface_95_mm']:.2f} mm"
        value += f", largest {row['largest_surface_mm']:.1f} mm" if "largest_surface_mm" in row else ""
        is_within = row["mean_surface_mm"] <= limits["surface_mm"] and row["surface_95_mm"] <= limits["surface_95_mm"]
        tolerance = f"mean {limits['surface_mm']:g} mm, 95% within {limits['surface_95_mm']:g} mm"
        surface = ReportRow(surface.what, value, tolerance, judged(is_within))
    return [
        ReportRow("volume", f"{row['moving_ml']:.2f} ml before, {row['carried_ml']:.2f} ml after{drawn}"),
        dice,
        surface,
        ReportRow(
            "Jacobian (local volume before / after)", " to ".join(f"{end:.2f}" for end in row.get("jacobian_range", ()))
        ),
    ]


def overall_rows(figures: Metrics) -> Iterator[ReportRow]:
    """Without the places and the structures."""
    limits = tolerances_of(figures)

    def distance(what: str, summary: Distances | None, is_judged: bool = False, note: str = "") -> Iterator[ReportRow]:
        if summary:
            value = f"mean {summary['mean']:.2f} mm, largest {summary['max']:.2f} mm{note}"
            is_within = summary["mean"] <= limits["mean_mm"] and summary["max"] <= limits["largest_mm"]
            tolerance = f"mean {limits['mean_mm']:.1f} mm, largest {limits['largest_mm']:.1f} mm"
            yield ReportRow(what, value, tolerance, is_within) if is_judged else ReportRow(what, value)

    if figures["guided_by"]:
        yield ReportRow("Guided by", ", ".join(figures["guided_by"]))
    if "one_patient" in figures:
        yield ReportRow("One patient", _ONE_PATIENT[figures["one_patient"]])
    if landmarks := figures.get("landmarks_mm"):
        each = landmarks["each"]
        yield from distance(
            f"Landmark error, {len(each)} pair{'s' * (len(each) > 1)}",
            landmarks,
            True,
            f" (pair {each.index(max(each)) + 1})",
        )
        yield from distance("Landmark error before", figures.get("landmarks_before_mm"))
    yield from distance("Inverse consistency", figures.get("inverse_consistency_mm"), True)
    if jacobian := figures.get("jacobian"):
        yield ReportRow(
            "Folded voxels within layers" if jacobian.get("within_layers") else "Folded voxels",
            str(jacobian["folded_voxels"]),
            "0",
            jacobian["folded_voxels"] == 0,
        )
        yield ReportRow("Jacobian (local volume before / after)", f"{jacobian['min']:.2f} to {jacobian['max']:.2f}")
    yield from distance("Deformation", figures.get("deformation_mm"))
    yield from distance("Error in carrying a point there and back", figures.get("inverse_residual_mm"), True)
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
