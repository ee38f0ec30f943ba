"""The figures of `qa.evaluate` in words, beside the usual tolerances (after AAPM TG-132). Loads without numba."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_DICE, _SURFACE_MM = 0.8, 3.0


@dataclass(frozen=True)
class Finding:
    what: str
    value: str
    tolerance: str = ""
    within: bool | None = None


def findings(figures: dict[str, Any]) -> Iterator[Finding]:
    voxel_mm = figures["largest_voxel_mm"]

    def distance(what: str, key: str, judged: str | None = None, note: str = "") -> Iterator[Finding]:
        if found := figures.get(key):
            value = f"mean {found['mean']:.2f} mm, largest {found['max']:.2f} mm{note}"
            tolerance = f"{'mean' if judged == 'mean' else 'all'} within the largest voxel, {voxel_mm:.1f} mm"
            yield Finding(what, value, tolerance, found[judged] <= voxel_mm) if judged else Finding(what, value)

    if figures["guided_by"]:
        yield Finding("Guided by", ", ".join(figures["guided_by"]))
    if each := figures.get("landmarks_mm", {}).get("each"):
        yield from distance(
            f"Landmark error, {len(each)} pairs", "landmarks_mm", "mean", f" (pair {each.index(max(each)) + 1})"
        )
        yield from distance("Landmark error before", "landmarks_before_mm")
    for row in figures.get("structures", ()):
        yield Finding(f"{row['name']}: Dice", f"{row['dice']:.3f}", f"{_DICE} to 0.9, by size", row["dice"] >= _DICE)
        if "mean_surface_mm" in row:
            value = f"mean {row['mean_surface_mm']:.2f} mm, 95% within {row['surface_95_mm']:.2f} mm"
            yield Finding(
                f"{row['name']}: surface distance", value, "mean 2 to 3 mm", row["mean_surface_mm"] <= _SURFACE_MM
            )
        volumes = (
            f"fixed {row['fixed_ml']:.2f} ml; moving {row['moving_ml']:.2f} ml, carried {row['carried_ml']:.2f} ml"
        )
        yield Finding(f"{row['name']}: volume", volumes)
    yield from distance("Inverse consistency", "inverse_consistency_mm", "mean")
    if jacobian := figures.get("jacobian"):
        yield Finding(
            "Folded voxels" + " within layers" * jacobian.get("within_layers", False),
            str(jacobian["folded_voxels"]),
            "none",
            jacobian["folded_voxels"] == 0,
        )
        yield Finding("Local volume ratio", f"{jacobian['min']:.2f} to {jacobian['max']:.2f}")
    yield from distance("Deformation", "deformation_mm")
    yield from distance("Residual of the inverse", "inverse_residual_mm", "max")
    overlap, linear = figures["overlap"], figures["linear"]
    yield Finding(
        "Overlap", f"{overlap['of_fixed']:.0%} of the fixed anatomy, {overlap['of_moving']:.0%} of the moving"
    )
    centre = _triple(linear["centre_lps_mm"], " mm", 1)
    yield Finding("Shift, fixed to moving", f"{_triple(linear['shift_lps_mm'], ' mm')}, at the fixed centre ({centre})")
    yield Finding("Rotation about L, then P, then S", _triple(linear["rotation_lps_degrees"], "°"))
    if any(abs(scale - 1) > 1e-4 for scale in linear["scales"]):
        yield Finding("Principal scales", ", ".join(f"{scale:.3f}" for scale in linear["scales"]))


def _triple(values: list[float], unit: str, digits: int = 2) -> str:
    return ", ".join(f"{axis} {value:z.{digits}f}{unit}" for axis, value in zip("LPS", values, strict=True))
