"""The headers' pose as evidence. It is one guess made in advance, while the search takes the luckiest of thousands."""

from dataclasses import replace

import numpy as np

from mrfreg.config.settings import LinearSettings
from mrfreg.registration.linear.fitting import fit_symmetrically
from mrfreg.registration.linear.search import CLEAR_AGREEMENT, LUCK, RIVAL_VOXELS, Search
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress

MARGIN = 0.05
"""The credibility by which a far pose must beat the headers'. It counts for most where the evidence is faint."""
_LEAST_OVERLAP, _FAIR_OVERLAP = 0.02, 0.5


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


def _refined(search: Search, pose: Array, settings: LinearSettings) -> Array:
    """On the finest level alone, since coarse ones can drift. It is kept unless it spoils the edges."""
    fine = replace(settings, measure=settings.measure.replace("auto", "ecc"), levels=1, reach_mm=settings.voxel_mm)
    poses = np.array([pose, fit_symmetrically(*search.scans, pose, fine, Progress())])
    before, after = search.credibility(poses)
    return np.asarray(poses[int(after > 0.95 * before)])
