"""Refines the chosen starts from coarse to fine, on the whole scans or within a small mask."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mrfreg.config.settings import LinearSettings
from mrfreg.image.grid import map_points
from mrfreg.image.scan import Scan
from mrfreg.registration.linear import motions
from mrfreg.registration.linear.fitting import fit_symmetrically
from mrfreg.registration.linear.search import NEAR_TIE, Search
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress

_FAINT_AGREEMENT, _DECISIVE_AGREEMENT, _SPOILT = 0.15, 0.48, 0.8
_MOST_STARTS = 5
_AGREED_SHARE = 0.4


def align(
    search: Search, starts: Array, settings: LinearSettings, progress: Progress,
    steering: Callable[[Array], Array] | None,
) -> Array:  # fmt: skip
    """Linear results (n, 4, 4) from `starts`, the one to use first.

    The measure `auto` is the entropy correlation where the edges then clearly agree. Otherwise every start in a
    near tie is refined, and edge directions give a second opinion. The two measures' errors are unrelated, so their
    results are averaged, unless entropy was plainly misled, as it is on ultrasound.
    """
    if settings.model == "none":
        return starts[:1]
    scans = search.scans
    entropy = replace(settings, measure=settings.measure.replace("auto", "ecc"))
    first = fit_symmetrically(*scans, starts[0], entropy, progress, steering)
    if settings.measure != "auto":
        return first[None]
    agreement, merit = search.score_poses(np.concatenate([first[None], starts]))
    if (
        max(agreement[0], search.credibility(first[None])[0]) > _DECISIVE_AGREEMENT
        and agreement[0] > _SPOILT * agreement[1]
    ):
        return first[None]

    def refined(pose: Array, settings: LinearSettings) -> Array:
        return fit_symmetrically(*scans, pose, settings, Progress(), steering)

    def raced(poses: Array, settings: LinearSettings) -> list[Array]:
        """Runners-up seldom win, so only the best of them goes on to the finest level, which costs most."""
        if not len(poses):
            return []
        coarse = replace(
            settings, levels=max(settings.levels - 1, 1), voxel_mm=2 * settings.voxel_mm, samples=settings.samples // 3
        )
        fine = replace(settings, levels=1, reach_mm=settings.reach_mm / 4, reach_degrees=settings.reach_degrees / 4)
        best, *others = search.ranked(np.array([refined(pose, coarse) for pose in poses]))
        return [refined(best, fine), *others]

    edges = replace(settings, measure="ngf", reach_mm=3 * settings.reach_mm, voxel_mm=2 * settings.voxel_mm)
    if agreement[0] < max(_FAINT_AGREEMENT, _SPOILT * agreement[1]):
        return search.ranked(np.array([first, refined(starts[0], edges), *raced(starts[1:_MOST_STARTS], edges)]))
    is_rival = (merit[1:] > NEAR_TIE * merit[1]) & (search.apart_mm(starts, first) > search.voxel_mm)
    poses = search.ranked(np.array([first, *raced(starts[is_rival][: _MOST_STARTS - 1], entropy)]))
    # On one level alone: the pose is near already, and on a blurrier level the edges of a PET scan lead it astray.
    nearby = replace(edges, levels=1, reach_mm=settings.reach_mm / 2, reach_degrees=settings.reach_degrees / 2)
    second = refined(poses[0], nearby)
    if search.apart_mm(second, poses[0]) < 1.5 * search.voxel_mm:
        poses[0] = motions.part_way(poses[0], second, 0.5)
    return poses


def focus(
    scans: tuple[Scan, Scan], whole: Array, settings: LinearSettings, progress: Progress,
    steering: Callable[[Array], Array] | None,
) -> Array | None:  # fmt: skip
    """Refines the pose `whole` within a small mask. None if the mask holds too little to decide the pose.

    Any measure finds some optimum in a featureless region. It is believed only if an unlike measure finds it too,
    or if it lies within half a voxel of `whole`.
    """
    chosen_measure = replace(settings, measure=settings.measure.replace("auto", "ecc"))
    unlike_measure = replace(settings, measure="ecc" if chosen_measure.measure == "ngf" else "ngf")
    first, second = (
        fit_symmetrically(*scans, whole, chosen, part, steering)
        for chosen, part in ((chosen_measure, progress), (unlike_measure, Progress()))
    )
    is_fixed = scans[0].mask is not None
    points = scans[0].anatomy_points if is_fixed else map_points(np.linalg.inv(whole), scans[1].anatomy_points)
    apart_mm, moved_mm = motions.apart_mm(np.array([second, whole]), first, points)
    thickest_mm = max(scan.grid.spacing_mm[scan.grid.non_singleton_axes].max() for scan in scans)
    tolerance_mm = max(settings.voxel_mm, 0.6 * thickest_mm)
    if apart_mm > max(tolerance_mm, _AGREED_SHARE * moved_mm):
        return first if moved_mm < tolerance_mm / 2 else None
    return motions.part_way(first, second, 0.5) if settings.measure == "auto" else first
