"""Pairwise registration from top to bottom."""

from dataclasses import dataclass, replace

from mrfreg.config.schema import Value
from mrfreg.config.settings import Settings
from mrfreg.errors import Stopped
from mrfreg.evaluation import failure_checks, one_patient
from mrfreg.evaluation.shared_detail import Detail
from mrfreg.image.field_of_view import mask_blank_background
from mrfreg.image.scan import Scan
from mrfreg.registration import limits, warped_start
from mrfreg.registration.constraints.contours import Contours
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.constraints.prior import Prior
from mrfreg.registration.constraints.tissue import Tissue
from mrfreg.registration.deformable import sliding
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.deformable.stage import fit_bspline, fit_mesh, plan_for
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.linear import start
from mrfreg.registration.linear.stage import LinearResult, register_linear
from mrfreg.registration.preparation import prepare
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.progress import Listener, Progress, Update
from mrfreg.transforms import folding
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.transform import Transform

_LINEAR_SHARE = 0.3
"""Of the progress bar, when a deformable stage follows."""


@dataclass(frozen=True, eq=False)
class Outcome:
    scans: tuple[Scan, Scan]
    transform: Transform
    settings: Settings
    doubts: tuple[str, ...]
    """Plain sentences on why the result may be wrong; empty when it looks sound."""
    used: Settings
    """What `settings` came to for this pair."""
    detail: Detail | None
    """None unless two volumes were taken to be of one patient."""

    @property
    def adapted(self) -> dict[str, Value]:
        """The values that were used in place of those asked for."""
        asked = self.settings.as_dict()
        changed = {key: value for key, value in self.used.as_dict().items() if value != asked[key]}
        return {key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in changed.items()}


def register(
    inputs: Inputs, settings: Settings, listener: Listener | None = None, cache: StageCache | None = None
) -> Outcome:
    """With the `cache` of an earlier call, the stages whose inputs have not changed are not redone."""
    cache = cache or StageCache()
    start.check_initial(inputs.initial)
    inputs.check_model(settings.model)
    if inputs.initial and inputs.initial.deformation:
        return _register_after_warp(inputs, inputs.initial, settings, listener, cache)

    fixed = cache.get("fixed scan", prepare, inputs.fixed, "fixed", inputs.fixed_mask, inputs.fixed_ignore)
    moving = cache.get("moving scan", prepare, inputs.moving, "moving", inputs.moving_mask, inputs.moving_ignore)
    latest = _LatestTransform(inputs.initial or Transform(start.header_pose(fixed.grid, moving.grid)), listener)
    scans = cache.get("fields of view", mask_blank_background, fixed, moving)
    tissue = cache.get(
        "tissue",
        Tissue.checked,
        inputs.rigid,
        inputs.stiffness_map,
        fixed.grid,
        (inputs.fixed_ignore, inputs.moving_ignore),
    )
    layers = cache.get("sliding layers", sliding.numbered, inputs.layers, fixed.grid)
    settings = used = limits.fitted(settings, *scans, inputs.prior)

    progress, detail = Progress(latest.follow), None
    try:
        linear_progress = progress.part(0, _LINEAR_SHARE if settings.deforms else 1)
        linear, doubts = _checked_linear(scans, inputs, settings, linear_progress, cache, "linear")
        if doubts and scans != (fixed, moving):
            # A blank background was masked out. Its outline may be the only thing that the scans share.
            retry = _checked_linear((fixed, moving), inputs, settings, linear_progress.part(1, 1), cache, "outline")
            if not retry[1]:
                linear, doubts = retry
        transform = latest.transform = linear.transform
        if settings.subjects == "same":
            is_one_modality = cache.get("modality", one_patient.are_of_one_modality, inputs.fixed, inputs.moving)
            detail = cache.get("shared detail", one_patient.detail_of, linear.search, transform, is_one_modality)

        if settings.deforms:
            pair = cache.get(
                "pair", _aligned_pair, scans, transform, inputs.points, tissue, inputs.prior, inputs.contours
            )
            plan, deforming = plan_for(pair, settings, cache), progress.part(_LINEAR_SHARE, 1)
            plan = replace(plan, settings=(used := limits.fitted(plan.settings, *scans, inputs.prior)))
            if settings.model == "mesh":
                transform = Transform(pair.matrix, fit_mesh(plan, layers, deforming))
            else:
                transform = Transform(pair.matrix, fit_bspline(plan, deforming, cache))
    except Stopped:
        transform, doubts = latest.transform, [failure_checks.STOPPED]

    if isinstance(transform.deformation, BSpline):
        fixed_grid = inputs.fixed.in_standard_order().grid
        transform = Transform(transform.matrix, folding.finished(transform.deformation, fixed_grid))
    doubts = [*doubts, *failure_checks.check_result(transform, scans, inputs.points, settings.subjects == "same")]
    doubts += failure_checks.unmet_contours(transform, inputs.contours, scans)
    doubts = doubts or one_patient.check_detail(detail, scans, transform)
    return Outcome((fixed.without_mask, moving.without_mask), transform, settings, tuple(doubts), used, detail)


def _register_after_warp(
    inputs: Inputs, warp: Transform, settings: Settings, listener: Listener | None, cache: StageCache
) -> Outcome:
    grid = inputs.fixed.in_standard_order().grid

    def follow(update: Update) -> None:
        """What is found so far is not a transform between the scans as they were given."""
        if listener:
            listener(replace(update, transform=None))

    outcome = register(warped_start.pulled_through(inputs, warp), settings, follow, cache)
    transform = warped_start.followed_by(outcome.transform, warp, grid)
    scans = outcome.scans[0], prepare(inputs.moving, "moving")
    folds = [] if inputs.layers else failure_checks.check_folds(transform, scans[0])
    return Outcome(scans, transform, outcome.settings, (*outcome.doubts, *folds), outcome.used, outcome.detail)


def _checked_linear(
    scans: tuple[Scan, Scan], inputs: Inputs, settings: Settings, progress: Progress, cache: StageCache, name: str
) -> tuple[LinearResult, list[str]]:
    # Before a deformation, an organ that has moved must not drag the skeleton with it.
    contours = None if settings.deforms else inputs.contours
    linear = register_linear(scans, inputs.initial, inputs.points, contours, settings, progress, cache, name)
    is_vouched_for = bool(inputs.initial or inputs.points or contours)
    doubts = cache.get(
        f"{name} checks",
        failure_checks.check_linear,
        linear,
        is_vouched_for,
        not settings.deforms,
        settings.subjects == "same",
    )
    return linear, doubts


def _aligned_pair(
    scans: tuple[Scan, Scan], linear: Transform, points: PointPairs | None, tissue: Tissue, prior: Prior | None,
    contours: Contours | None,
) -> Pair:  # fmt: skip
    return Pair(*scans, linear.matrix, points, tissue, prior, contours)


@dataclass
class _LatestTransform:
    """Passes progress on, and remembers the transform to finish with if the listener stops the run."""

    transform: Transform
    listener: Listener | None

    def follow(self, update: Update) -> None:
        self.transform = update.transform or self.transform
        if self.listener:
            self.listener(update)
