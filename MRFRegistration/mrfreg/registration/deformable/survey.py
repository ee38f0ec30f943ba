"""A trial labelling that shows how alike two scans are, and how far things have moved between them.

Its measure is the self-similarity descriptor, which the refinement does not optimise and which can therefore check it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfreg.config.label_levels import label_levels
from mrfreg.config.settings import DeformableSettings, Settings
from mrfreg.measures.lcc import LocalCorrelation
from mrfreg.mrf.solvers import trws
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.data_term import DataTerm
from mrfreg.registration.deformable.labelling import LevelProblem
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline, control_grid

_STEPS, _SMOOTHNESS = 4, 0.03
_ON_RIM = 0.1
"""If more than this share of the best labels lie on the rim of the label space, the motion goes beyond it."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One soft labelling, whose reach is its grid spacing."""

    spline: BSpline
    data_term: DataTerm
    chances: Array
    """Each control point's cost at a random shift within reach."""
    at_start: float
    is_on_rim: Array

    @staticmethod
    def of(pair: Pair, grid_mm: float, start: BSpline | None = None, steps: int = _STEPS) -> "Trial":
        """With fewer `steps` it reaches less far."""
        labelling = DeformableSettings(
            "mind", grid_mm * steps / _STEPS, steps, first_grid_mm=grid_mm, smoothness=_SMOOTHNESS
        )
        settings = Settings(grid_spacing_mm=grid_mm, deformable=labelling)
        (level,) = label_levels(settings)
        start = start or BSpline.zero(control_grid(pair.region, level.grid_mm))
        problem = LevelProblem(pair, start.grid, start, level, settings)
        step = problem.step(start, 1.0)
        spline = next(iter(step.outcomes(trws.solve(step.energy, step.stay, sweeps=1))))
        chances, at_start = step.energy.unary.mean(1, dtype=float), step.energy.unary[:, step.stay[0]].sum(dtype=float)
        is_on_rim = np.abs(spline.coefficients - start.coefficients).max(0).ravel() > 0.99 * grid_mm
        return Trial(spline, problem.data_term, chances, float(at_start), is_on_rim)

    @property
    def chance(self) -> float:
        return max(float(self.chances.sum()), 1e-9)

    @property
    def on_rim(self) -> float:
        return float(self.chances[self.is_on_rim].sum() / self.chance)

    @property
    def cells(self) -> float:
        """About how many control cells have something to compare."""
        return self.chance**2 / max(float((self.chances**2).sum()), 1e-18)

    @property
    def strain(self) -> float:
        """The root mean square of the displacement's gradient, where there is something to compare."""
        grid, weights = self.spline.grid, self.chances.reshape(self.spline.grid.shape)
        squares = sum(
            (np.gradient(self.spline.coefficients, grid.spacing_mm[axis], axis=axis + 1) ** 2).sum(0)
            for axis in np.flatnonzero(grid.non_singleton_axes).tolist()
        )
        return float(np.sqrt((weights * squares).sum() / self.chance))

    def gain(self, spline: BSpline) -> float:
        """How much better than the trial's start the scans match under `spline`, as a share of the cost by chance."""
        return (self.at_start - float(self.data_term.now(spline).sum(dtype=float))) / self.chance


@dataclass(frozen=True, eq=False)
class Survey:
    first: Trial
    spline: BSpline
    """It has followed the larger motions."""
    widenings: int
    """How often the trial had to go on from where it had ended."""
    similarity: float
    """The share of the cost by chance that is removed: about 0.8 for two scans of one kind, 0.35 for CT and MR."""
    motion: float
    """The share of it that the first trial removes, beyond the linear stage."""
    correlation: float
    """The mean local correlation of the intensities in the end."""
    matched: Comparison
    """The scans' tissue in the end."""

    @cached_property
    def texture_correlation(self) -> float:
        """The correlation without the places where both scans are flat, as much of a CT is."""
        return self.matched.mean_correlation(self.matched.usable)

    @property
    def noise_ratio(self) -> float:
        """What the scans do not share, against what they do."""
        return (1 - self.similarity) / max(self.similarity, 0.05)


def survey(pair: Pair, grid_mm: float, most_widenings: int) -> Survey:
    pair = Pair(pair.fixed, pair.moving, pair.matrix, first_costs=pair.first_costs)
    first = last = Trial.of(pair, grid_mm)
    widenings = 0
    while widenings < most_widenings and last.on_rim > _ON_RIM:
        widenings, last = widenings + 1, Trial.of(pair, grid_mm, last.spline)
    motion = first.gain(first.spline)
    similarity = 1 - last.at_start / last.chance + (last.gain(last.spline) if widenings else motion)
    fixed, moving = pair.levels(pair.region.respaced(grid_mm / _STEPS), grid_mm / _STEPS)
    tissue = pair.overlap(fixed, moving, last.spline) & (fixed.values > 0.05)
    pulled = pair.pull(moving, fixed.grid, last.spline.on(fixed.grid))
    correlation = LocalCorrelation(fixed, tissue).mean_correlation(pulled)
    matched = Comparison(fixed.grid, grid_mm / _STEPS, fixed.values, pulled, tissue)
    return Survey(first, last.spline, widenings, similarity, motion, correlation, matched)
