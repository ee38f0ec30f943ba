"""The headers' pose as evidence. It is one guess made in advance, while the search takes the luckiest of thousands."""

from dataclasses import replace

import numpy as np

from mrfreg.config.settings import LinearSettings
from mrfreg.registration.linear import motions
from mrfreg.registration.linear.fitting import fit_symmetrically
from mrfreg.registration.linear.search import CLEAR_AGREEMENT, DETAIL, LUCK, RIVAL_VOXELS, Search
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress

MARGIN = 0.05
"""The credibility by which a far pose must beat the headers'. It counts for most where the evidence is faint."""
_LEAST_OVERLAP, _FAIR_OVERLAP = 0.02, 0.5
_FAINT_TO_CLEAR = 0.15, 0.25
"""The credibility of the detail. Where it is clear, even a move that is too small for the edges to tell is real."""


def respected(search: Search, found: Array, settings: LinearSettings) -> Array | None:
    """The best pose near the headers', if it should stand in place of the one that was `found`.

    Each is judged within its own overlap, so two stations that share a few slices can beat a likeness of their halves.
    """
    overlap, credibility = search.overlap(search.headers), search.credibility(np.array([found, search.headers]))
    is_near = search.apart_mm(found, search.headers) < RIVAL_VOXELS * search.voxel_mm
    is_clear = credibility[0] > max(CLEAR_AGREEMENT, credibility[1])
    if overlap < _LEAST_OVERLAP or (is_clear and (is_near or overlap > _FAIR_OVERLAP)):
        return None
    coarse = replace(settings, voxel_mm=max(search.voxel_mm / 3, settings.voxel_mm), levels=2)
    by_entropy = replace(coarse, measure="ecc", samples=6000)
    by_edges = replace(coarse, measure="ngf", samples=18_000, reach_mm=search.voxel_mm)
    poses = [fit_symmetrically(*search.scans, search.headers, one, Progress()) for one in (by_entropy, by_edges)]
    nearby = np.array([search.headers, *poses])
    scores = search.credibility(nearby) - (0, 0, LUCK)  # the last was fitted to the very edges that judge it
    scores[search.apart_mm(nearby, search.headers) >= RIVAL_VOXELS * search.voxel_mm] = -np.inf
    best = nearby[scores.argmax()]
    if is_near:  # never worse than doing nothing
        return None if credibility[0] > scores.max() - MARGIN else _refined(search, best, settings)
    return None if credibility[0] > scores.max() + MARGIN else _refined(search, best, settings)


def tempered(search: Search, found: Array) -> Array:
    """Where the evidence is faint, a pose near the headers' leaves them only as far as the edges bear it out.

    A measure has an optimum even along a limb, where PET shows next to nothing. The edges as a whole gain nothing from
    such a move, and `LUCK` or more from a true one.
    """
    poses = np.array([search.headers, found])
    if search.apart_mm(found, search.headers) >= RIVAL_VOXELS * search.voxel_mm:
        return found
    # What passes for detail in a coarse scan is largely its outline, so it counts for less.
    detail = search.credibility(found[None], DETAIL)[0] * (1 if search.resolves_detail else 2 / 3)
    if (clarity := float(np.interp(detail, _FAINT_TO_CLEAR, (0, 1)))) == 1:
        return found
    before, after = np.mean([search.credibility(poses, fineness) for fineness in (1.0, 0.5, DETAIL)], 0)
    share = max(clarity, (after - before) / LUCK)
    return found if share >= 1 else motions.part_way(search.headers, found, share)


def _refined(search: Search, pose: Array, settings: LinearSettings) -> Array:
    """On the finest level alone, since coarse ones can drift. It is kept unless it spoils the edges."""
    fine = replace(settings, measure=settings.measure.replace("auto", "ecc"), levels=1, reach_mm=settings.voxel_mm)
    poses = np.array([pose, fit_symmetrically(*search.scans, pose, fine, Progress())])
    before, after = search.credibility(poses)
    return np.asarray(poses[int(after > 0.95 * before)])
