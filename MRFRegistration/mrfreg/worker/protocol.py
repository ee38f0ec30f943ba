"""What Slicer and the worker say to each other: one message a line, encoded by `exchange`. Loads without numba.

Requests run in order. Each gets any number of `Progressed` events, and then one of `Done`, `Failed` and `Cancelled`.
Points are LPS millimetres.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from mrfreg.config.settings import Settings
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.evaluation.verdict import Verdict
from mrfreg.image.grid import Image
from mrfreg.image.kinds import Kind
from mrfreg.transforms.plain import PlainTransform

Reply = TypeVar("Reply")
Points = list[list[float]]


class Request(Generic[Reply]):
    """A job, and the type of its reply."""


# ---- The parts that several messages share


@dataclass(frozen=True)
class Scans:
    fixed: Image
    moving: Image


@dataclass(frozen=True)
class PointLists:
    fixed: Points
    moving: Points


@dataclass(frozen=True)
class Guidance:
    """As in `registration.inputs.Inputs`, but with the prior as the path of its file."""

    fixed_mask: Image | None = None
    moving_mask: Image | None = None
    fixed_ignore: Image | None = None
    moving_ignore: Image | None = None
    rigid: Image | None = None
    stiffness_map: Image | None = None
    layers: Image | None = None
    initial: PlainTransform | None = None
    points: PointLists | None = None
    prior: str = ""
    contours: "Sequence[Contours]" = ()


@dataclass(frozen=True)
class Contours:
    """One named segment or, with no name, label maps. It may be drawn on the moving scan alone."""

    name: str
    fixed: Image | None
    moving: Image


@dataclass(frozen=True)
class Checks:
    points: PointLists | None = None
    contours: Sequence[Contours] = ()
    tolerances: dict[str, float] | None = None
    has_one_patient_id: bool = False


@dataclass(frozen=True)
class WantedOutputs:
    field: bool = False
    warped_grid: str | None = None
    """One of `OUTPUT_GRIDS`, or None for no resampled volume."""
    warped_kind: str = Kind.QUANTITY


@dataclass(frozen=True)
class Outputs:
    field: Image | None
    warped: Image | None


# ---- Jobs on a pair


@dataclass(frozen=True)
class WarmUp(Request[None]):
    """Compiles, or loads, the kernels that the presets use."""


@dataclass(frozen=True)
class Registered:
    transform: PlainTransform
    outputs: Outputs
    settings: Settings
    doubts: list[str]
    metrics: Metrics


@dataclass(frozen=True)
class Register(Request[Registered]):
    scans: Scans
    guidance: Guidance
    checks: Checks
    settings: Settings
    wanted: WantedOutputs
    previews: bool = False


@dataclass(frozen=True)
class MakeOutputs(Request[Outputs]):
    scans: Scans
    transform: PlainTransform
    wanted: WantedOutputs


@dataclass(frozen=True)
class Evaluated:
    doubts: list[str]
    metrics: Metrics


@dataclass(frozen=True)
class Evaluate(Request[Evaluated]):
    """`settings` and `doubts` are None for a transform from elsewhere."""

    scans: Scans
    transform: PlainTransform
    guidance: Guidance
    checks: Checks
    guided_by: list[str]
    settings: Settings | None
    doubts: list[str] | None
    verdict: Verdict | None
    reverse_settings: Settings | None
    """If given, the scans are also registered the other way round."""
    report_folder: str | None
    used: dict[str, int | float | str]
    """The settings that the run adapted."""
    identity: dict[str, str]
    """For the report, if the user asked for it."""


@dataclass(frozen=True)
class Drawn:
    name: str
    colour: list[float]
    mask: Image


@dataclass(frozen=True)
class Exported:
    """One thing on the moving scan: segments, a volume, or points."""

    segments: Sequence[Drawn] = ()
    image: Image | None = None
    kind: str = Kind.QUANTITY
    dicom_files: Sequence[str] = ()
    points: Points | None = None
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class DicomScan:
    files: Sequence[str]
    corners: Points
    """Where the volume that was loaded from them is seen."""


@dataclass(frozen=True)
class Written:
    evaluated: Evaluated
    names: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Export(Request[Written]):
    """To a new folder. With the fixed and the moving scan's `dicom`, as DICOM."""

    evaluation: Evaluate
    folder: str
    wanted: WantedOutputs
    carried: Sequence[Exported]
    dicom: Sequence[DicomScan]


@dataclass(frozen=True)
class DrawView(Request[Image]):
    scans: Scans
    transform: PlainTransform
    view: str


@dataclass(frozen=True)
class Transformable:
    """What goes from one scan to the other. A contour is a small label image, cropped to one segment."""

    image: Image | None = None
    kind: str = Kind.QUANTITY
    contours: Sequence[Image] = ()
    points: Points | None = None
    is_rigid: bool = False
    """Whether the points move as one, as the tissue at the first of them does."""


@dataclass(frozen=True)
class ApplyTransform(Request[Transformable]):
    """To the fixed scan, or with `inverse` to the moving one."""

    scans: Scans
    transform: PlainTransform
    inputs: Transformable
    inverse: bool
    grid: str


@dataclass(frozen=True)
class LearnPrior(Request[None]):
    fixed: Image
    examples: Sequence[PlainTransform]
    path: str


# ---- Jobs on a group


@dataclass(frozen=True)
class Score:
    outlier_score: float
    doubts: list[str]


@dataclass(frozen=True)
class Members:
    transforms: Sequence[PlainTransform]
    scores: list[Score]


@dataclass(frozen=True)
class GroupTemplate:
    image: Image
    usual_agreement: float
    settings: Settings


@dataclass(frozen=True)
class Congealed:
    members: Members
    template: GroupTemplate
    mean_before: Image
    mean_after: Image


@dataclass(frozen=True)
class Congeal(Request[Congealed]):
    images: Sequence[Image]
    settings: Settings
    scheme: str


@dataclass(frozen=True)
class JoinGroup(Request[Members]):
    images: Sequence[Image]
    template: GroupTemplate


@dataclass(frozen=True)
class LabelName:
    value: int
    name: str


@dataclass(frozen=True)
class BuildAtlas(Request[list[Score]]):
    images: Sequence[Image]
    label_maps: Sequence[Image]
    names: list[LabelName]
    settings: Settings
    folder: str
    with_scans: bool


@dataclass(frozen=True)
class Segmented:
    label_map: Image
    names: list[LabelName]
    doubts: list[str]


@dataclass(frozen=True)
class Segment(Request[Segmented]):
    image: Image
    atlas_folder: str
    method: str


@dataclass(frozen=True)
class Stitched:
    image: Image
    doubts: list[str]


@dataclass(frozen=True)
class Stitch(Request[Stitched]):
    images: Sequence[Image]
    settings: Settings


@dataclass(frozen=True)
class RegisteredSequence:
    """One transform and one list of doubts for each frame, and one label map if any was given."""

    transforms: Sequence[PlainTransform]
    label_maps: Sequence[Image]
    doubts: list[list[str]]
    mean: Image | None
    report_page: str
    worst_frame: int


@dataclass(frozen=True)
class RegisterSequence(Request[RegisteredSequence]):
    frames: Sequence[Image]
    settings: Settings
    reference: int | str
    label_map: Image | None
    drawn_on: int


@dataclass(frozen=True)
class RunBatch(Request[dict[str, int]]):
    """The reply counts the pairs of each status."""

    table: str
    folder: str
    settings: Settings


# ---- From Slicer


@dataclass(frozen=True)
class Submit(Generic[Reply]):
    number: int
    request: Request[Reply]


@dataclass(frozen=True)
class Cancel:
    number: int


@dataclass(frozen=True)
class Stop:
    """Has a registration finish with the best result so far."""

    number: int


# ---- From the worker


@dataclass(frozen=True)
class Progressed:
    number: int
    fraction: float
    stage: str
    energy: float | None
    preview: PlainTransform | None


@dataclass(frozen=True)
class Done(Generic[Reply]):
    number: int
    reply: Reply


@dataclass(frozen=True)
class Failed:
    number: int
    message: str
    trace: str | None = None


@dataclass(frozen=True)
class Cancelled:
    number: int


Event = Progressed | Done[object] | Failed | Cancelled
