"""The deformable stage's steps: survey the pair and adapt to it, label the control points, refine them, and check."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mrfreg.config.settings import PolishSettings, Settings
from mrfreg.image.grid import Image, map_points
from mrfreg.registration.deformable import adaptation, changed_tissue, labelling, lumps, mesh_crf, refinement, sliding
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.deformable.survey import Survey, survey
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.field import DisplacementField
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class Plan:
    pair: Pair
    settings: Settings
    """As they will be used."""
    survey: Survey | None
    """None if the settings ask for nothing that needs one."""

    @property
    def finds_changes(self) -> bool:
        """Between two people, what does not match is no change, and must be followed as far as it can be."""
        is_one_patient = self.settings.subjects == "same" and self.settings.model == "bspline"
        return is_one_patient and self.survey is not None and adaptation.likeness(self.survey) > 0


def plan_for(pair: Pair, settings: Settings, cache: StageCache) -> Plan:
    deformable, found = settings.deformable, None
    if settings.caution or settings.usual_strain or deformable.widenings:
        found = cache.get("survey", survey, pair, deformable.first_grid_mm, deformable.widenings)
        settings = adaptation.widened(settings, found)
        if settings.usual_strain:
            settings = adaptation.adapt_to_anatomies(settings, found)
        if settings.caution:
            settings = adaptation.adapt_regularization(settings, found, coarsens=not (pair.points or pair.contours))
    plan = Plan(pair, settings, found)
    if settings.model != "bspline":
        return plan
    return replace(plan, pair=cache.get("changes", _holding, pair, found, plan.finds_changes, settings.polish.voxel_mm))


def _holding(pair: Pair, found: Survey | None, finds_changes: bool, voxel_mm: float) -> Pair:
    """What the user ignores, and what has changed, keep their size and move with their surroundings."""
    spline, changes = found.spline if found else None, list[Image | None]()
    if finds_changes:
        replaced = changed_tissue.replaced_tissue(Comparison.of(pair, spline, voxel_mm))
        changes.append(_unless_outlined(replaced, pair, spline, voxel_mm))
    grid = pair.region.respaced(np.maximum(voxel_mm, pair.fixed.grid.spacing_mm))
    for ignored, transform in zip(pair.tissue.ignored, (Transform(), Transform(pair.matrix, spline)), strict=True):
        if ignored:
            changes.append(resample(Image(np.nan_to_num(ignored.values) != 0, ignored.grid), transform, grid))
    for one in changes:
        pair = changed_tissue.holding(pair, one, voxel_mm)
    return pair


def _unless_outlined(changes: Image | None, pair: Pair, spline: BSpline | None, voxel_mm: float) -> Image | None:
    """Near a guiding contour the user has said what corresponds, as for a bladder that has filled."""
    if changes and pair.contours:
        index = np.argwhere(changes.values)
        points = map_points(changes.grid.matrix, index)
        changes.values[*index[pair.contours.are_near(points, Transform(pair.matrix, spline), 3 * voxel_mm)].T] = 0
        return changes if changes.values.any() else None
    return changes


def fit_bspline(plan: Plan, progress: Progress, cache: StageCache) -> BSpline | None:
    """For a pair and for a group's member alike. It may still fold, and is None if both steps are switched off."""
    pair, settings = plan.pair, plan.settings
    progress = replace(progress, as_transform=partial(Transform, pair.matrix))
    share = 0.25 if settings.polish.levels else 1.0
    labelling_progress = progress.part(0, share, "Coarse match")
    labelling_settings = replace(settings, polish=PolishSettings())  # a change to the refinement must not redo this
    spline = cache.get("labelling", labelling.label_control_points, pair, labelling_settings, labelling_progress)
    if spline and not settings.polish.levels and (bodies := pair.tissue.bodies(spline.grid, pair.matrix)):
        spline = BSpline(spline.grid, spline.coefficients.copy())
        bodies.straighten(spline)
    labelling_progress.report(1, spline)
    artefacts = adaptation.stillness(plan.survey) if plan.survey and plan.finds_changes else 0.0
    is_far = settings.subjects == "same" and plan.survey is not None and plan.survey.widenings > 0
    labelled, refining, voxel_mm = spline, progress.part(share, 1, "Fine match"), settings.polish.voxel_mm
    spline = refinement.refine(pair, labelled, settings, refining, artefacts, is_far)
    if spline and plan.finds_changes and settings.polish.levels:
        resized = _unless_outlined(lumps.resized_lumps(pair, spline, voxel_mm), pair, spline, voxel_mm)
        if resized:
            held = changed_tissue.holding(pair, resized, voxel_mm)
            spline = refinement.refine(held, labelled, settings, refining.part(1, 1), artefacts, is_far)
    is_guided = (
        pair.points or pair.contours or pair.prior or pair.tissue.rigid
    )  # the user knows more than the images show
    if spline and plan.survey and settings.caution and not is_guided:
        kept = adaptation.kept_share(spline, plan.survey, settings.caution)
        return BSpline(spline.grid, spline.coefficients * np.float32(kept))
    return spline


def fit_mesh(plan: Plan, layers: Image | None, progress: Progress) -> DisplacementField:
    """`layers` numbers the regions of the fixed scan that may slide past one another."""
    pair, settings = plan.pair, plan.settings
    guess = sliding.first_guess(pair, layers, settings, progress.part(0, 0.2, "Coarse match"))
    mesh = mesh_crf.label_vertices(pair, layers, guess, settings, progress.part(0.2, 1, "Mesh"))
    return mesh.field(pair.fixed.grid, layers)
