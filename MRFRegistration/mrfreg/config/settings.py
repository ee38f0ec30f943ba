"""The one definition of each setting. Presets, flags, the panel and the reference page all follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mrfreg.config import schema
from mrfreg.config.schema import Value, setting

LINEAR_MODELS = ("translation", "rigid", "similarity", "affine")
MODELS = (*LINEAR_MODELS, "bspline", "mesh")
MEASURES = schema.modules_in("measures")
SOLVERS = schema.modules_in("mrf/solvers")
REGULARIZERS = schema.modules_in("regularizers/labelling")
OUTPUT_GRIDS = {
    "reference": "The other scan's own grid",
    "fine": "Its field of view, keeping all detail",
    "whole": "Both fields of view, keeping all detail",
}

SCHEMES = {"mean": "Each to the mean: fast", "pairs": "Each to all the others, as in the paper: slow"}
ATLAS_METHODS = {"fusion": "Votes of the training scans", "statistical": "The atlas's mean, variance and probabilities"}
FLOW_METHODS = ("layers", "first-order", "regular")

_OF_MESH = ("measure", "voxel_mm", "window_voxels", "noise", "correlation", "levels")
_LENGTHS = (0.0001, 100_000)
_REFINEMENT = "The reach is multiplied by this after a cycle that gains little or nothing."
_CYCLES = "The most searches on each level."


@dataclass(frozen=True)
class LinearSettings:
    model: str = setting(
        "rigid", "First stage", "The linear stage before a deformation. With none, the start is kept as it is.",
        choices=("none", *LINEAR_MODELS),
    )  # fmt: skip
    search: str = setting(
        "global", "Start",
        "global tries every rotation and shift; local starts from the headers and cannot see a better pose.",
        choices=("global", "local"),
    )  # fmt: skip
    measure: str = setting(
        "auto", "Measure", "How the linear stage compares the scans. auto is ecc, checked against ngf on unlike scans.",
        choices=("auto", *MEASURES),
    )  # fmt: skip
    reach_mm: float = setting(4.0, "Shift reach", "The largest shift in one cycle.", unit="mm", limits=_LENGTHS)
    reach_degrees: float = setting(
        4.0, "Rotation reach", "The largest rotation in one cycle. Scale and shear reach as far, in radians.",
        unit="degrees", limits=(0.1, 90),
    )  # fmt: skip
    steps: int = setting(1, "Steps", "Trial moves on each side of zero, for each parameter.", limits=(1, 8))
    refinement: float = setting(0.5, "Refinement factor", _REFINEMENT, limits=(0.1, 0.95))
    cycles: int = setting(16, "Cycles", _CYCLES, limits=(1, 200))
    levels: int = setting(3, "Levels", "Resolutions, each twice as fine as the one before.", limits=(1, 6))
    voxel_mm: float = setting(1.5, "Finest voxel", "The resolution of the last level.", unit="mm", limits=_LENGTHS)
    samples: int = setting(40_000, "Samples", "Points compared on the last level.", limits=(1_000, 1_000_000))


@dataclass(frozen=True)
class DeformableSettings:
    measure: str = setting("mind", "Measure", "How the coarse match compares the scans.", choices=MEASURES)
    reach_mm: float = setting(
        16.0, "Search reach", "How far a control point may move along an axis in one cycle of the first level.",
        unit="mm", limits=_LENGTHS,
    )  # fmt: skip
    steps: int = setting(
        4, "Steps", "Trial shifts on each side of zero. Later levels halve the step, and take two at most if dense.",
        limits=(1, 20),
    )  # fmt: skip
    pattern: str = setting(
        "dense", "Pattern", "Where the trial shifts lie: along the axes, along the diagonals too (star), or all over.",
        choices=("axes", "star", "dense"),
    )  # fmt: skip
    labels: str = setting(
        "shared", "Trial shifts",
        "shared: the pattern everywhere. adaptive: stretched to each point's uncertainty. gradient: steps downhill.",
        choices=("shared", "adaptive", "gradient"),
    )  # fmt: skip
    refinement: float = setting(0.5, "Refinement factor", _REFINEMENT, limits=(0.1, 0.95))
    cycles: int = setting(1, "Cycles", _CYCLES, limits=(1, 200))
    levels: int = setting(1, "Levels", "Control grids, each twice as fine as the one before.", limits=(0, 6))
    first_grid_mm: float = setting(
        16.0, "First grid spacing", "Control point spacing on the first level. None is finer than the grid spacing.",
        unit="mm", limits=_LENGTHS,
    )  # fmt: skip
    cell_voxels: int = setting(
        4, "Cell size", "About how many voxels are compared from one control point to the next.",
        unit="voxels", limits=(2, 32),
    )  # fmt: skip
    regularizer: str = setting(
        "elastic", "Regulariser",
        "elastic resists all strain; fluid only each update's; curvature and triples resist bending alone.",
        choices=REGULARIZERS,
    )  # fmt: skip
    penalty: str = setting(
        "quadratic", "Penalty", "How the regulariser grows with strain. absolute allows sharper changes.",
        choices=("quadratic", "absolute"),
    )  # fmt: skip
    truncation: float = setting(
        0.0,
        "Strain limit",
        "Strain beyond this costs nothing more, so that organs can slide; 0 is off.",
        limits=(0, 100),
    )
    smoothness: float = setting(0.04, "Smoothness", "The weight of the coarse match's regulariser.", limits=(0, 1000))
    widenings: int = setting(
        3, "Widenings", "The most cycles that are added while the motion goes beyond the reach.",
        limits=(0, 4),
    )  # fmt: skip
    solver: str = setting(
        "auto", "Solver", "auto takes trws where its messages are fast, expansion for triples, and otherwise fastpd.",
        choices=("auto", *SOLVERS),
    )  # fmt: skip


@dataclass(frozen=True)
class PolishSettings:
    levels: int = setting(
        2, "Levels", "Levels of gradient descent after the coarse match, ending on the grid spacing; 0 turns it off.",
        limits=(0, 6),
    )  # fmt: skip
    measure: str = setting(
        "auto", "Measure", "For the fine match or the mesh. auto blends the measure of structure with lcc.",
        choices=("auto", *MEASURES),
    )  # fmt: skip
    structure_measure: str = setting(
        "ngf", "Measure of structure", "For auto: it needs no likeness of intensities. mind copes with unlike shapes.",
        choices=("ngf", "mind"),
    )  # fmt: skip
    second_measure: str = setting(
        "auto", "Second measure", "Is added to the first in the fine match. auto is mi, for scans of one kind alone.",
        choices=("auto", "none", *MEASURES),
    )  # fmt: skip
    second_weight: float = setting(1.0, "Second weight", "Multiplies the second measure.", limits=(0.001, 1000))
    voxel_mm: float = setting(2.0, "Finest voxel", "The resolution of the last level.", unit="mm", limits=_LENGTHS)
    iterations: int = setting(
        24, "Iterations", "Steps on the last level. Each coarser level takes half as many again.", limits=(1, 1000)
    )
    step_voxels: float = setting(0.5, "Step", "The longest step of the descent.", unit="voxels", limits=(0.01, 4))
    force_blur: float = setting(
        0.75, "Blur of the forces", "Each step pulls neighbouring control points along, this far (sigma); 0 is off.",
        unit="control points", limits=(0, 4),
    )  # fmt: skip
    per_slice: int = setting(
        2, "Samples per slice", "The most planes compared for each thick slice. 1 suits slices with gaps between them.",
        limits=(1, 4),
    )  # fmt: skip
    incompressibility: float = setting(
        0.7, "Incompressibility", "The weight of a penalty on local change of volume.", limits=(0, 1000)
    )
    smoothness: float = setting(
        0.009, "Smoothness", "The weight of the squared displacement gradient in the fine match.", limits=(0, 1000)
    )
    bending_mm: float = setting(
        6.2, "Bending length", "Resists ripples shorter than about six times this, and not gradual change; 0 is off.",
        unit="mm", limits=(0, _LENGTHS[1]),
    )  # fmt: skip
    sliding: float = setting(
        0.0, "Sliding", "Above a strain of 1 / sliding the penalty grows only linearly, so that organs can slide.",
        limits=(0, 100),
    )  # fmt: skip
    window_voxels: int = setting(2, "Window radius", "For local correlation.", unit="voxels", limits=(1, 10))
    noise: float = setting(
        0.003, "Noise level", "lcc and ngf discount contrast under this share of the intensity range.",
        limits=(0.001, 1),
    )  # fmt: skip

    correlation: float = setting(
        0.0, "Share of correlation", "For auto: 0 is mostly structure, 1 mostly lcc. Adapting to the scans raises it.",
        limits=(0, 1),
    )  # fmt: skip

    @property
    def measures(self) -> list[tuple[str, float, float]]:
        """Each one's name, weight and noise level, with the main one first."""
        if self.measure != "auto":
            main = [(self.measure, 1.0, self.noise)]
        elif self.structure_measure == "mind":
            main = [("mind", min((1 - self.correlation) / 0.75, 1), self.noise), ("lcc", self.correlation, self.noise)]
        else:
            main = [("ngf", 1 - 0.7 * self.correlation, self.noise), ("lcc", self.correlation, 3 * self.noise)]
        second = self.second_measure, self.second_weight, self.noise
        if self.second_measure == "auto":
            second = "mi", self.second_weight * self.correlation**2, self.noise
        return [one for one in (*sorted(main, key=lambda one: -one[1]), second) if one[0] != "none" and one[1]]


@dataclass(frozen=True)
class MeshSettings:
    spacing_mm: float = setting(16.0, "Vertex spacing", "Of the finest mesh.", unit="mm", limits=_LENGTHS)
    levels: int = setting(2, "Levels", "Meshes, each twice as fine as the one before.", limits=(1, 6))
    shape: str = setting(
        "regular", "Shape", "adapted moves the vertices onto the fixed scan's edges.", choices=("regular", "adapted")
    )
    regularizer: str = setting(
        "angles", "Regulariser", "angles resists change of shape; affine resists neighbours moving differently.",
        choices=("angles", "affine"),
    )  # fmt: skip
    smoothness: float = setting(0.03, "Smoothness", "The weight of the mesh's regulariser.", limits=(0, 1000))
    cycles: int = setting(4, "Cycles", _CYCLES, limits=(1, 200))


@dataclass(frozen=True)
class Settings:
    model: str = setting("bspline", "Transform model", "What the transform may do.", choices=MODELS)
    subjects: str = setting(
        "same", "Subjects", "same doubts a result whose scans seem to be of two people.", choices=("same", "different")
    )
    anatomy_size: float = setting(
        0.0, "Anatomy size",
        "The lengths suit anatomy this many millimetres across, and scale with the scans'; 0 is off.",
        limits=(0, _LENGTHS[1]),
    )  # fmt: skip
    grid_spacing_mm: float = setting(
        16.0, "Grid spacing", "Control point spacing of the finished B-spline. Smaller follows finer detail.",
        unit="mm", limits=_LENGTHS,
    )  # fmt: skip
    stiffness: float = setting(
        1.0, "Stiffness", "Multiplies the smoothness weights: 2 bends less than the preset, 0.5 more.",
        limits=(0.01, 100),
    )  # fmt: skip
    caution: float = setting(
        4.0, "Adapt to the scans",
        "How far scans of two kinds, such as PET and MR, are bent less and those of one kind more; 0 is off.",
        limits=(0, 8),
    )  # fmt: skip
    usual_strain: float = setting(
        0.0, "Usual strain",
        "Adapts to two subjects. Under this strain they are bent up to four times as stiffly; 0 is off.",
        limits=(0, 1),
    )  # fmt: skip
    point_weight: float = setting(
        1.0,
        "Pull of points and contours",
        "How hard they pull, against the intensities.",
        limits=(0.01, 100),
    )
    prior_weight: float = setting(
        1.0,
        "Trust in learned motion",
        "How far learned motion is trusted, against the intensities.",
        limits=(0.01, 100),
    )
    linear: LinearSettings = field(default_factory=LinearSettings)
    deformable: DeformableSettings = field(default_factory=DeformableSettings)
    polish: PolishSettings = field(default_factory=PolishSettings)
    mesh: MeshSettings = field(default_factory=MeshSettings)

    @property
    def deforms(self) -> bool:
        return self.model not in LINEAR_MODELS

    @property
    def linear_model(self) -> str:
        return self.linear.model if self.deforms else self.model

    def applies(self, key: str) -> bool:
        """Whether a setting has any effect, given the others."""
        group, _, name = key.rpartition(".")
        is_bspline, is_mesh = self.model == "bspline", self.model == "mesh"
        match group:
            case "linear":
                return self.deforms if name == "model" else self.linear_model != "none"
            case "deformable":
                return self.deforms and (name == "levels" or self.deformable.levels > 0)
            case "polish":
                return (is_bspline and (name == "levels" or self.polish.levels > 0)) or (is_mesh and name in _OF_MESH)
            case "mesh":
                return is_mesh
        if key in ("point_weight", "prior_weight"):
            return is_bspline or (key == "point_weight" and not is_mesh)
        return self.deforms or key in ("model", "subjects", "anatomy_size")

    def changed(self, changes: Mapping[str, object]) -> "Settings":
        return schema.changed(self, changes)

    def as_dict(self) -> dict[str, Value]:
        return {key: value for key, _, value in schema.walk(self)}
