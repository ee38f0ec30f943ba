"""The linear stage from start to finish: where it begins, and which measure it ends up trusting."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import sqrtm

from mrfreg.arrays import Array
from mrfreg.geometry.scan import Scan
from mrfreg.models.linear import register_linear
from mrfreg.models.search import Search
from mrfreg.progress import Progress
from mrfreg.settings import LinearSettings

_CLEAR, _WEAK = 0.42, 0.15
"""Edge agreements: CT and MR reach about 0.6, PET and MR 0.3, ultrasound and MR 0.15."""
_NEAR_TIE, _SPOILT = 0.85, 0.8
_MOST_STARTS = 4


def align(
    scans: tuple[Scan, Scan], search: Search, starts: Array, settings: LinearSettings, progress: Progress,
    steering: Callable[[Array], Array] | None,
) -> Array:  # fmt: skip
    """Linear results (n, 4, 4) from `starts`, the one to use first.

    The measure `auto` is the entropy correlation where the edges then clearly agree. Otherwise every start in a
    near tie is refined, and edge directions give a second opinion. The two measures' errors are unrelated, so their
    results are averaged, unless entropy was plainly misled, as it is on ultrasound.
    """
    if settings.model == "none":
        return starts[:1]
    entropy = replace(settings, measure=settings.measure.replace("auto", "ecc"))
    first = register_linear(*scans, starts[0], entropy, progress, steering)
    if settings.measure != "auto" or search.is_masked:
        return first[None]
    agreement, merit = search.evidence(np.concatenate([first[None], starts]))
    if agreement[0] > max(_CLEAR, _SPOILT * agreement[1]):
        return first[None]

    def refined(poses: Array, settings: LinearSettings) -> list[Array]:
        return [register_linear(*scans, pose, settings, Progress(), steering) for pose in poses]

    edges = replace(settings, measure="ngf", reach_mm=3 * settings.reach_mm, voxel_mm=2 * settings.voxel_mm)
    if agreement[0] < max(_WEAK, _SPOILT * agreement[1]):
        return search.ranked(np.array([first, *refined(starts[:_MOST_STARTS], edges)]))
    is_rival = (merit[1:] > _NEAR_TIE * merit[1]) & (search.apart_mm(starts, first) > search.voxel_mm)
    poses = search.ranked(np.array([first, *refined(starts[is_rival][: _MOST_STARTS - 1], entropy)]))
    (second,) = refined(poses[:1], replace(edges, reach_mm=settings.reach_mm, levels=min(settings.levels, 2)))
    if search.apart_mm(second, poses[0]) < 1.5 * search.voxel_mm:
        poses[0] = poses[0] @ sqrtm(np.linalg.inv(poses[0]) @ second).real
    return poses
