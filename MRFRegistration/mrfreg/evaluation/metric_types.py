"""The metrics of a transform as `report.json` stores them. docs/checking.md explains each. Loads without numba."""

from typing import Literal, NotRequired, TypedDict

OnePatient = Literal["patient_id", "detail", "unconfirmed"]
"""What shows that the scans are of one patient."""


class Distances(TypedDict):
    """In millimetres."""

    mean: float
    max: float
    count: int
    each: NotRequired[list[float]]


class Overlap(TypedDict):
    of_fixed: float
    of_moving: float


class LinearPart(TypedDict):
    centre_lps_mm: list[float]
    shift_lps_mm: list[float]
    rotation_lps_degrees: list[float]
    scales: list[float]


class Jacobian(TypedDict):
    min: float
    max: float
    folded_voxels: int
    sd_log: float
    within_layers: NotRequired[bool]


class StructureMatch(TypedDict):
    """One that is drawn on the moving scan alone has only volumes."""

    name: str
    dice: NotRequired[float]
    mean_surface_mm: NotRequired[float]
    surface_95_mm: NotRequired[float]
    largest_surface_mm: NotRequired[float]
    fixed_ml: NotRequired[float]
    moving_ml: float
    carried_ml: float
    jacobian_range: NotRequired[list[float]]
    centre_lps_mm: NotRequired[list[float]]
    """A point of the carried structure."""
    is_guiding: NotRequired[bool]


class Region(TypedDict):
    """A place to distrust, in the fixed scan."""

    centre_lps_mm: list[float]
    size_mm: float
    """The side of a cube of its volume."""
    kind: str
    reason: str
    severity: float


class Metrics(TypedDict):
    largest_voxel_mm: float
    overlap: Overlap
    guided_by: list[str]
    linear: LinearPart
    jacobian: NotRequired[Jacobian]
    deformation_mm: NotRequired[Distances]
    inverse_residual_mm: NotRequired[Distances]
    inverse_consistency_mm: NotRequired[Distances]
    landmarks_mm: NotRequired[Distances]
    landmarks_before_mm: NotRequired[Distances]
    structures: NotRequired[list[StructureMatch]]
    regions: NotRequired[list[Region]]
    one_patient: NotRequired[OnePatient]
    used: NotRequired[dict[str, int | float | str]]
    """The settings that were adapted to the pair, with the values that they came to."""
    tolerances: NotRequired[dict[str, float]]
    """Those that the user set."""
    target_lps_mm: NotRequired[list[float]]
    """The middle of the region that the run was focused on."""
