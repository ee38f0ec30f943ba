"""The deformable stage's steps: adapt the settings to the pair, label the control points, and refine them."""

from dataclasses import replace
from functools import partial

from mrfreg.config.settings import PolishSettings, Settings
from mrfreg.image.grid import Image
from mrfreg.registration.deformable import adaptation, labelling, mesh_crf, refinement, sliding
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.field import DisplacementField
from mrfreg.transforms.transform import Transform


def fit_bspline(pair: Pair, settings: Settings, progress: Progress, cache: StageCache) -> BSpline | None:
    """For a pair and for a group's member alike. It may still fold, and is None if both steps are switched off."""
    settings, progress = (
        _adapted(pair, settings, cache),
        replace(progress, as_transform=partial(Transform, pair.matrix)),
    )
    share = 0.25 if settings.polish.levels else 1.0
    labelling_progress = progress.part(0, share, "Labelling")
    labelling_settings = replace(settings, polish=PolishSettings())  # a change to the refinement must not redo this
    spline = cache.get("labelling", labelling.label_control_points, pair, labelling_settings, labelling_progress)
    if spline and not settings.polish.levels and (bodies := pair.tissue.bodies(spline.grid, pair.matrix)):
        spline = BSpline(spline.grid, spline.coefficients.copy())
        bodies.straighten(spline)
    labelling_progress.report(1, spline)
    return refinement.refine(pair, spline, settings, progress.part(share, 1, "Polishing"))


def fit_mesh(
    pair: Pair, layers: Image | None, settings: Settings, progress: Progress, cache: StageCache
) -> DisplacementField:
    """`layers` numbers the regions of the fixed scan that may slide past one another."""
    settings = _adapted(pair, settings, cache)
    guess = sliding.first_guess(pair, layers, settings, progress.part(0, 0.2, "Labelling"))
    mesh = mesh_crf.label_vertices(pair, layers, guess, settings, progress.part(0.2, 1, "Mesh"))
    return mesh.field(pair.fixed.grid, layers)


def _adapted(pair: Pair, settings: Settings, cache: StageCache) -> Settings:
    if not settings.caution:
        return settings
    similarity = cache.get("similarity", adaptation.estimate_similarity, pair, settings.deformable.first_grid_mm)
    return adaptation.adapt_regularization(settings, similarity, coarsens=not pair.points)
