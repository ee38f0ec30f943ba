"""The linear stage's steps: search all poses, choose the starts, align the whole scans, then within a small mask."""

from dataclasses import dataclass, replace

import numpy as np

from mrfreg.config.settings import LinearSettings, Settings
from mrfreg.image.scan import Scan
from mrfreg.registration.constraints.contours import Contours
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.linear import alignment, headers, start
from mrfreg.registration.linear.search import Search
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.transform import Transform

_POINT_WEIGHT_BEFORE_DEFORMING = 0.05
"""Points that a deformation will honour pull this stage only weakly, so that one local fix moves nothing else."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The locally best poses (n, 4, 4) that a search came upon, the most credible first."""

    search: Search
    poses: Array


@dataclass(frozen=True, eq=False)
class LinearResult:
    transform: Transform
    search: Search
    whole_pose: Array
    """The alignment of the whole scans, before any small mask was looked at."""
    rivals: Array
    """Other poses (n, 4, 4) that were considered."""
    is_mask_featureless: bool = False


def register_linear(
    scans: tuple[Scan, Scan], initial: Transform | None, points: PointPairs | None, contours: Contours | None,
    settings: Settings, progress: Progress, cache: StageCache, name: str = "linear",
) -> LinearResult:  # fmt: skip
    """`name` keeps the results apart in the `cache`, if one run has two linear stages."""
    linear = replace(settings.linear, model=settings.linear_model)
    is_global, may_turn = linear.search == "global" and linear.model != "none", linear.model != "translation"
    point_weight = settings.point_weight if points or contours else 0.0
    if settings.deforms:
        point_weight *= _POINT_WEIGHT_BEFORE_DEFORMING
    searching = progress.part(0, 0.6, "Finding the start")
    fitting = replace(progress.part(0.6, 1, "Linear stage"), as_transform=Transform)

    search = cache.get(f"{name} search", start.search_between, *scans)
    candidates = cache.get(f"{name} candidates", find_candidates, search, is_global, may_turn, searching)
    return cache.get(
        f"{name} fit",
        fit_pose,
        scans,
        candidates,
        initial,
        points,
        contours,
        point_weight,
        linear,
        settings.subjects == "same",
        fitting,
    )


def find_candidates(search: Search, is_global: bool, may_turn: bool, progress: Progress) -> Candidates:
    return Candidates(search, search.candidates(may_turn, progress) if is_global else np.empty((0, 4, 4)))


def fit_pose(
    scans: tuple[Scan, Scan], candidates: Candidates, initial: Transform | None, points: PointPairs | None,
    contours: Contours | None, point_weight: float, settings: LinearSettings, is_one_subject: bool, progress: Progress,
) -> LinearResult:  # fmt: skip
    search = candidates.search
    starts = initial.matrix[None] if initial else start.choose(candidates.poses, search.headers, points, settings.model)
    progress.report(0, starts[0])
    guides = [guide for guide in (points, contours) if guide]
    steering = (lambda poses: np.sum([one.pose_costs(poses, point_weight) for one in guides], 0)) if guides else None
    if contours:  # of the search's poses, those that they clearly favour
        costs = contours.pose_costs(starts, 1.0)
        starts = starts[costs < 2 * costs.min()]
    poses = starts if initial and search.is_masked else alignment.align(search, starts, settings, progress, steering)
    is_searched = len(candidates.poses) > 0 and not initial and not guides
    if is_searched and is_one_subject:
        if (near := headers.respected(search, poses[0], settings)) is not None:
            poses = np.concatenate([near[None], poses])
        poses = np.concatenate([headers.tempered(search, poses[0])[None], poses[1:]])
    whole = LinearResult(Transform(poses[0]), search, poses[0], np.concatenate([poses[1:], candidates.poses]))
    if not search.is_masked or settings.model == "none":
        return whole
    focused = alignment.focus(scans, poses[0], settings, progress.part(1, 1), steering)
    return replace(whole, is_mask_featureless=True) if focused is None else replace(whole, transform=Transform(focused))
