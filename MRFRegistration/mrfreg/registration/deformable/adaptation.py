"""How alike two scans are once they may bend, and so how far their local differences can be trusted.

A PET scan's edges are not the MR's. Bending one until they coincide lowers the cost and raises the error.
"""

from dataclasses import replace

import numpy as np

from mrfreg.config.label_levels import label_levels
from mrfreg.config.settings import DeformableSettings, Settings
from mrfreg.measures.lcc import LocalCorrelation
from mrfreg.mrf.solvers import trws
from mrfreg.registration.deformable.labelling import LevelProblem
from mrfreg.registration.deformable.pair import Pair
from mrfreg.transforms.bspline import BSpline, control_grid

_USUAL = 0.5
"""The similarity of two MR contrasts. One modality gives 0.5 to 0.8, CT and MR about 0.33, PET and MR about 0.24."""
_ACROSS_MODALITIES = 0.31
_ACROSS_FACTOR = 4.5
"""That of CT and MR. Scans still less alike are hardly bent at all."""
_VERY_ALIKE, _FOR_LCC = 0.58, 12
_FACTORS = (0.25, 20.0)


def estimate_similarity(pair: Pair, grid_mm: float) -> float:
    """The share of the descriptor's cost at a random nearby shift that one soft labelling removes.

    Scans whose intensities do not correlate count as unlike however clean they are: their edges differ by nature.
    """
    trial = DeformableSettings("mind", grid_mm, 4, "dense", levels=1, first_grid_mm=grid_mm, smoothness=0.03)
    settings = Settings(grid_spacing_mm=grid_mm, deformable=trial)
    pair, (level,) = Pair(pair.fixed, pair.moving, pair.matrix), label_levels(settings)
    start = BSpline.zero(control_grid(pair.region, level.grid_mm))
    problem = LevelProblem(pair, start.grid, start, level, settings)
    step = problem.step(start, 1.0)
    moved = next(iter(step.outcomes(trws.solve(step.energy, step.stay, sweeps=1))))
    left, chance = problem.data_term.now(moved).sum(dtype=float), step.energy.unary.mean(1).sum(dtype=float)
    fixed, moving = pair.levels(pair.region.respaced(level.voxel_mm), level.voxel_mm)
    measure = LocalCorrelation(fixed, pair.overlap(fixed, moving, moved) & (fixed.values > 0.05))
    correlation = measure.mean_correlation(pair.pull(moving, fixed.grid, moved.on(fixed.grid)))
    return float(min(1 - left / max(chance, 1e-9), _ACROSS_MODALITIES + 0.4 * max(correlation, 0)))


def adapt_regularization(settings: Settings, similarity: float, coarsens: bool = True) -> Settings:
    """Stiffens unlike scans and coarsens their grid, and does the reverse for like ones.

    Steering points need the grid as it is, since on a coarse one they would drag distant tissue along.
    """
    factor = float(np.clip((_USUAL / max(similarity, 0.01)) ** settings.caution, *_FACTORS))
    given, softer, beyond = settings.polish, min(factor, 1) ** 2, max(factor / _ACROSS_FACTOR, 1) ** 4
    polish = replace(
        given,
        smoothness=given.smoothness * max(factor, 1) * beyond,
        bending_mm=given.bending_mm * softer * max(factor, 1) ** 0.75,
        incompressibility=given.incompressibility * softer,
    )
    if given.measure == "auto" and similarity > _VERY_ALIKE:  # unlike edge directions, it is unbiased where they agree
        polish = replace(polish, measure="lcc", smoothness=_FOR_LCC * polish.smoothness, noise=2 * given.noise)
    return replace(
        settings,
        grid_spacing_mm=settings.grid_spacing_mm * (factor if coarsens else min(factor, 1)) ** 0.5,
        deformable=replace(settings.deformable, smoothness=settings.deformable.smoothness * max(factor, factor**0.5)),
        polish=polish,
        mesh=replace(settings.mesh, smoothness=settings.mesh.smoothness * factor),
    )
