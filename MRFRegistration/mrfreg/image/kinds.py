"""What a volume is, which decides how it is interpolated and what lies beyond it. Loads without numba."""

from enum import StrEnum

import numpy as np

from mrfreg.runtime.arrays import Array

AIR_HU = -1000.0
INTERPOLATIONS = ("nearest", "linear", "cubic")
_FEW_VALUES = 64
_SAMPLED_ROWS = 1000


class Kind(StrEnum):
    LABELS = "labels"
    CT = "ct"
    PICTURE = "picture"
    DOSE = "dose"
    VECTORS = "vectors"
    """Vectors or tensors, whose components depend on the axes."""
    QUANTITY = "quantity"
    """MR, PET, or any other measurement."""

    @property
    def interpolation(self) -> str:
        return "nearest" if self is Kind.LABELS else "linear"

    def fill(self, values: Array) -> float:
        """The value beyond the image: air for CT, the white around a picture on white, and otherwise 0."""
        if self is Kind.PICTURE:
            plane = values[0]
            rim = float(np.median(np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])))
            return rim if rim >= 0.8 * float(plane.max()) else 0.0
        return AIR_HU if self is Kind.CT else 0.0


KIND_OF_MODALITY = {"CT": Kind.CT, "RTDOSE": Kind.DOSE} | dict.fromkeys(("MR", "PT", "NM", "US"), Kind.QUANTITY)


def kind_of_values(values: Array, dimension: int = 3) -> Kind:
    """For one value in each voxel, where neither the format nor the header says what it is."""
    rows = np.moveaxis(values, int(np.argmax(values.shape)), -1)
    step = max(1, round(np.sqrt(rows.shape[0] * rows.shape[1] / _SAMPLED_ROWS)))
    some = rows[::step, ::step]
    if _is_in_hounsfield_units(some):
        return Kind.CT
    if _are_labels(some) and _are_labels(rows):  # a sample rules most images out quickly
        return Kind.LABELS
    return Kind.PICTURE if dimension == 2 and values.dtype.kind == "u" else Kind.QUANTITY


def _is_in_hounsfield_units(values: Array) -> bool:
    """CT has a peak at air and one at water. A map that is spread about zero has as much at +1000 as at -1000."""
    air, between, water, mirrored = (
        int(np.count_nonzero((values >= low) & (values < low + 350))) for low in (-1100.0, -650.0, -150.0, 750.0)
    )
    return bool(air > max(0.01 * values.size, 2 * between, 2 * mirrored) and water > between)


def _are_labels(rows: Array) -> bool:
    """Whole numbers, either few different ones or in even patches."""
    is_marked = (rows != 0) & np.isfinite(rows)
    marked = rows[is_marked]
    if marked.dtype.kind == "f" and (marked != np.rint(marked)).any():
        return False
    starts_run = np.concatenate([[True], marked[1:] != marked[:-1]])[: len(marked)]
    if len(np.unique(marked[starts_run])) <= _FEW_VALUES:
        return True
    inside = is_marked[..., :-1] & is_marked[..., 1:]
    here, beside = rows[..., :-1][inside], rows[..., 1:][inside]
    commonest = np.median(marked[:: 1 + len(marked) // 100_000])  # an even background need not be zero
    varied = (here != commonest) | (beside != commonest)
    return bool(varied.any() and np.mean(here[varied] == beside[varied]) > 0.6)
