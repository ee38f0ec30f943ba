"""Pairwise registration: the stages in order, each kept until something it depends on changes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from mrfreg.applications import evidence, limits
from mrfreg.arrays import Array
from mrfreg.errors import Stopped
from mrfreg.geometry import folding
from mrfreg.geometry.grid import Image
from mrfreg.geometry.scan import Scan, prepare
from mrfreg.geometry.transform import Transform
from mrfreg.models import ffd, likeness, polish, start
from mrfreg.models.landmarks import PointPairs
from mrfreg.models.linear import register_linear
from mrfreg.models.pair import Pair
from mrfreg.models.search import Search
from mrfreg.progress import Listener, Progress, Update
from mrfreg.settings import Settings

Kept = TypeVar("Kept")
_BEFORE_SPLINE = 0.05
"""Points that a spline will honour pull the linear stage only this hard, so that one local fix moves nothing else."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """Only the non-zero voxels of a mask count, and those of an ignore mask do not. Masks may lie on any grid."""

    IMAGES: ClassVar = ("fixed", "moving", "fixed_mask", "moving_mask", "fixed_ignore", "moving_ignore")

    fixed: Image
    moving: Image
    fixed_mask: Image | None = None
    moving_mask: Image | None = None
    fixed_ignore: Image | None = None
    moving_ignore: Image | None = None
    initial: Transform | None = None
    points: PointPairs | None = None

    def swapped(self) -> "Inputs":
        """For registering the other way round."""
        initial = self.initial and Transform(np.linalg.inv(self.initial.matrix))
        masks = self.moving_mask, self.fixed_mask, self.moving_ignore, self.fixed_ignore
        return Inputs(self.moving, self.fixed, *masks, initial, self.points and self.points.swapped())


@dataclass(frozen=True, eq=False)
class Outcome:
    scans: tuple[Scan, Scan]
    transform: Transform
    settings: Settings
    doubts: tuple[str, ...]
    """Plain sentences on why the result may be wrong; empty when it looks sound."""


class Registration:
    """Keeps the last result of each stage. Images, transforms and points count as unchanged if they are the same object."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[tuple[Any, ...], Any]] = {}

    def run(self, inputs: Inputs, settings: Settings, listener: Listener | None = None) -> Outcome:
        fixed = self._keep("fixed", prepare, inputs.fixed, "fixed", inputs.fixed_mask, inputs.fixed_ignore)
        moving = self._keep("moving", prepare, inputs.moving, "moving", inputs.moving_mask, inputs.moving_ignore)
        headers = start.header_pose(fixed.grid, moving.grid)
        start.check_initial(inputs.initial)
        settings = limits.fitted(settings, fixed)
        best = Transform(inputs.initial.matrix if inputs.initial else headers)

        def follow(update: Update) -> None:
            nonlocal best
            best = update.transform or best
            if listener:
                listener(update)

        try:
            best, doubts = self._stages(inputs, fixed, moving, headers, settings, Progress(follow))
        except Stopped:
            doubts = ["The run was stopped early, so the result is unfinished and has not been checked."]
        if best.spline:
            best = Transform(best.matrix, folding.unfolded(best.spline.faded(), fixed.grid))
        return Outcome((fixed, moving), best, settings, tuple(doubts))

    def _stages(
        self, inputs: Inputs, fixed: Scan, moving: Scan, headers: Array, settings: Settings, progress: Progress
    ) -> tuple[Transform, list[str]]:
        model, deforms = settings.linear_model, settings.model == "bspline"
        marks = (0.15, 0.25, 0.45) if deforms else (0.6, 1.0, 1.0)
        search = self._keep("search", start.search_between, fixed, moving)
        searches = settings.linear.search == "global" and model != "none"

        def find(search: Search, may_turn: bool, searches: bool) -> Array:
            part = progress.part(0, marks[0], "Finding the start")
            return search.candidates(headers, may_turn, part) if searches else np.empty((0, 4, 4))

        def fit(fixed: Scan, moving: Scan, *_: object) -> Transform:
            matrix = (
                inputs.initial.matrix if inputs.initial else start.choose(candidates, headers, inputs.points, model)
            )
            part = replace(progress.part(*marks[:2], "Linear stage"), as_transform=Transform)
            part.report(0, matrix)
            if model == "none":
                return Transform(matrix)
            steering = partial(inputs.points.pose_costs, weight=weight) if inputs.points else None
            return Transform(register_linear(fixed, moving, matrix, model, settings.linear, part, steering))

        candidates = self._keep("candidates", find, search, model != "translation", searches)
        weight = settings.point_weight * (_BEFORE_SPLINE if deforms else 1) if inputs.points else 0.0
        linear = self._keep(
            "linear",
            fit,
            fixed,
            moving,
            inputs.initial,
            inputs.points,
            weight,
            model,
            replace(settings.linear, model=model),
        )

        def judge(linear: Transform) -> list[str]:
            vouched = inputs.initial is not None or inputs.points is not None
            return evidence.doubts(search, candidates, headers, linear.matrix, vouched)

        doubts = self._keep("doubts", judge, linear)
        if not deforms:
            return linear, doubts

        pair = self._keep("pair", lambda linear: Pair(fixed, moving, linear.matrix, inputs.points), linear)
        progress = replace(progress, as_transform=partial(Transform, linear.matrix))
        if settings.caution:
            settings = likeness.cautious(settings, self._keep("likeness", likeness.likeness, pair, settings.deformable.first_grid_mm))
        labelling = progress.part(*marks[1:], "Labelling")
        unpolished = replace(settings, polish=Settings().polish)
        spline = self._keep("labels", lambda pair, _: ffd.label(pair, settings, labelling), pair, unpolished)
        labelling.report(1, spline)
        spline = polish.polish(pair, spline, settings, progress.part(marks[2], 1, "Polishing"))
        return Transform(linear.matrix, spline), doubts

    def _keep(self, stage: str, compute: Callable[..., Kept], *dependencies: Any) -> Kept:
        if stage not in self._kept or self._kept[stage][0] != dependencies:
            self._kept.pop(stage, None)
            self._kept[stage] = dependencies, compute(*dependencies)
        result: Kept = self._kept[stage][1]
        return result
