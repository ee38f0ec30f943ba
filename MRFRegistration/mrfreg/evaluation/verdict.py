"""What the user decides about a result, and the tolerances that they hold it to. Loads without numba."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from mrfreg.errors import InputError

ACCURACY_LEVELS = (
    "0: the whole scan is aligned",
    "1: aligned in the region of interest",
    "2: usable, with a risk of deformation",
    "3: usable for diagnosis only",
    "4: not acceptable",
)
"""As AAPM TG-132 grades a registration."""
TOLERANCES = {
    "dice": "Least Dice overlap",
    "surface_mm": "Mean surface distance",
    "surface_95_mm": "Surface distance, 95th percentile",
    "mean_mm": "Mean error at points",
    "largest_mm": "Largest error at points",
}


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    comment: str = ""
    signer: str = ""
    intended_use: str = ""
    level: int | None = None
    date: str = ""

    def __post_init__(self) -> None:
        if self.level not in (None, *range(len(ACCURACY_LEVELS))):
            raise InputError(f"The accuracy level is from 0 to {len(ACCURACY_LEVELS) - 1}.")
        if self.accepted and self.level == len(ACCURACY_LEVELS) - 1:
            raise InputError("Accuracy level 4 means not acceptable: reject the result, or choose another level.")

    @property
    def doubts(self) -> tuple[str, ...]:
        """What a rejection comes to wherever the transform is used."""
        return () if self.accepted else ("This transform was rejected by the user who checked it.",)

    def as_dict(self) -> dict[str, Any]:
        """Without what was left blank."""
        return {key: value for key, value in asdict(self).items() if key == "comment" or value not in ("", None)}


def checked_tolerances(given: Mapping[str, Any]) -> dict[str, float]:
    tolerances = {}
    for key, value in given.items():
        if key not in TOLERANCES:
            raise InputError(f"There is no tolerance {key!r}; choose from {', '.join(TOLERANCES)}.")
        most = 1 if key == "dice" else 1000
        try:
            tolerances[key] = float(value)
        except ValueError:
            tolerances[key] = -1.0
        if not 0 < tolerances[key] <= most:
            raise InputError(f"The tolerance {key} must be a number above 0 and at most {most}, not {value!r}.")
    return tolerances


def all_tolerances(given: Mapping[str, float], voxel_mm: float) -> dict[str, float]:
    """The usual ones, after TG-132, where none is given. The worst place may be twice as far out as the mean."""
    usual = {"dice": 0.8, "surface_mm": 3.0, "mean_mm": voxel_mm, **given}
    return {"surface_95_mm": 2 * usual["surface_mm"], "largest_mm": 2 * usual["mean_mm"], **usual}
