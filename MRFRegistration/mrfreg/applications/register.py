"""Pairwise registration: the stages in order, each kept until something it depends on changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from mrfreg.applications import evidence, limits
from mrfreg.applications.inputs import Inputs
from mrfreg.arrays import Array
from mrfreg.errors import Stopped
from mrfreg.geometry import folding
from mrfreg.geometry.cutout import reconciled
from mrfreg.geometry.grid import Image
from mrfreg.geometry.preparation import prepare
from mrfreg.geometry.scan import Scan
from mrfreg.geometry.transform import Transform
from mrfreg.models import ffd, layers, likeness, mesh, polish, start
from mrfreg.models.alignment import align, focus
from mrfreg.models.landmarks import PointPairs
from mrfreg.models.pair import Pair
from mrfreg.models.tissue import Tissue
from mrfreg.progress import Listener, Progress, Update
from mrfreg.settings import LinearSettings, PolishSettings, Settings

Kept = TypeVar("Kept")
_BEFORE_SPLINE = 0.05
"""Points that a spline will honour pull the linear stage only this hard, so that one local fix moves nothing else."""


@dataclass(frozen=True, eq=False)
class Outcome:
    scans: tuple[Scan, Scan]
    transform: Transform
    settings: Settings
    doubts: tuple[str, ...]
    """Plain sentences on why the result may be wrong; empty when it looks sound."""


class Registration:
    """Keeps the last result of each stage. An image, transform or point set is unchanged if it is the same object."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def run(self, inputs: Inputs, settings: Settings, listener: Listener | None = None) -> Outcome:
        start.check_initial(inputs.initial)
        inputs.check_model(settings.model)
        fixed = self._keep("fixed", prepare, inputs.fixed, "fixed", inputs.fixed_mask, inputs.fixed_ignore)
        moving = self._keep("moving", prepare, inputs.moving, "moving", inputs.moving_mask, inputs.moving_ignore)
        best = inputs.initial or Transform(start.header_pose(fixed.grid, moving.grid))
        scans = self._keep("scans", reconciled, fixed, moving)
        tissue = self._keep("tissue", Tissue.checked, inputs.rigid, inputs.stiffness_map, fixed.grid)
        regions = self._keep("layers", layers.numbered, inputs.layers, fixed.grid)
        settings = limits.fitted(settings, *scans, inputs.prior)

        def follow(update: Update) -> None:
            nonlocal best
            best = update.transform or best
            if listener:
                listener(update)

        progress, deforms = Progress(follow), settings.deforms
        try:
            linear = progress.part(0, 0.3 if deforms else 1)
            found, doubts = self._linear("", inputs, scans, settings, linear)
            if doubts and scans != (fixed, moving):  # the outline of a cut-out scan may be all there is to go by
                outlined = self._linear(" with outline", inputs, (fixed, moving), settings, linear.part(1, 1))
                found, doubts = (found, doubts) if outlined[1] else outlined
            best = found
            if deforms:
                pair = self._keep(
                    "pair",
                    lambda linear, *known: Pair(*scans, linear.matrix, *known),
                    best,
                    inputs.points,
                    tissue,
                    inputs.prior,
                )
                best = self._deformable(pair, regions, settings, progress.part(0.3, 1))
        except Stopped:
            doubts = ["The run was stopped early, so the result is unfinished and has not been checked."]
        if best.spline and not best.spline.IS_LINEAR:
            best = Transform(best.matrix, folding.unfolded(best.spline.faded(), inputs.fixed.in_standard_order().grid))
        return Outcome(
            (fixed.without_mask, moving.without_mask),
            best,
            settings,
            (*doubts, *evidence.unmet_points(best, inputs.points, scans)),
        )

    def _linear(
        self, variant: str, inputs: Inputs, scans: tuple[Scan, Scan], settings: Settings, progress: Progress
    ) -> tuple[Transform, list[str]]:
        own = replace(settings.linear, model=settings.linear_model)
        search = self._keep("search" + variant, start.search_between, *scans)

        def find(_: object, may_turn: bool, searches: bool) -> Array:
            part = progress.part(0, 0.6, "Finding the start")
            return search.candidates(may_turn, part) if searches else np.empty((0, 4, 4))

        def fit(
            _: object,
            initial: Transform | None,
            points: PointPairs | None,
            weight: float,
            own: LinearSettings,
            deforms: bool,
        ) -> tuple[Transform, list[str]]:
            starts = initial.matrix[None] if initial else start.choose(candidates, search.headers, points, own.model)
            part = replace(progress.part(0.6, 1, "Linear stage"), as_transform=Transform)
            part.report(0, starts[0])
            steering = partial(points.pose_costs, weight=weight) if points else None
            poses = starts if initial and search.is_masked else align(search, starts, own, part, steering)
            doubts = evidence.doubts(search, np.concatenate([poses[1:], candidates]), poses[0], bool(initial or points))
            if not search.is_masked or own.model == "none":
                return Transform(poses[0]), doubts
            focused = focus(scans, poses[0], own, part.part(1, 1), steering)
            if focused is None:
                return Transform(poses[0]), doubts + [evidence.FEATURELESS_MASK] * (not deforms)
            return Transform(focused), doubts

        searches = own.search == "global" and own.model != "none"
        candidates = self._keep("candidates" + variant, find, search, own.model != "translation", searches)
        weight = settings.point_weight * (_BEFORE_SPLINE if settings.deforms else 1) if inputs.points else 0.0
        return self._keep("linear" + variant, fit, search, inputs.initial, inputs.points, weight, own, settings.deforms)

    def _deformable(self, pair: Pair, regions: Image | None, settings: Settings, progress: Progress) -> Transform:
        progress = replace(progress, as_transform=partial(Transform, pair.matrix))
        if settings.caution:
            found = self._keep("likeness", likeness.likeness, pair, settings.deformable.first_grid_mm)
            settings = likeness.cautious(settings, found, coarsens=not pair.points)
        if settings.model == "mesh":
            unseen = replace(progress, as_transform=lambda state: None)
            guess = layers.first_guess(pair, regions, settings, unseen.part(0, 0.2, "Labelling"))
            bent = mesh.bend(pair, regions, guess, settings, unseen.part(0.2, 1, "Mesh"))
            return Transform(pair.matrix, bent.field(pair.fixed.grid, regions))
        share = 0.25 if settings.polish.levels else 1.0
        labelling = progress.part(0, share, "Labelling")
        needed = replace(settings, polish=PolishSettings(levels=min(settings.polish.levels, 1)))
        spline = self._keep("labels", lambda pair, needed: ffd.label(pair, needed, labelling), pair, needed)
        labelling.report(1, spline)
        return Transform(pair.matrix, polish.polish(pair, spline, settings, progress.part(share, 1, "Polishing")))

    def _keep(self, stage: str, compute: Callable[..., Kept], *dependencies: Any) -> Kept:
        if stage not in self._kept or self._kept[stage][0] != dependencies:
            self._kept.pop(stage, None)
            self._kept[stage] = dependencies, compute(*dependencies)
        result: Kept = self._kept[stage][1]
        return result
