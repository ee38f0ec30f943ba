"""The free-form deformation as an MRF over its control points (thesis §3.4.3), coarse to fine."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mrfreg.config.label_levels import FLUID_REACH, LabelLevel, label_levels, pattern
from mrfreg.config.settings import DeformableSettings, Settings
from mrfreg.errors import InputError
from mrfreg.image.grid import Grid
from mrfreg.mrf.energy import Energy, TableEnergy
from mrfreg.mrf.quadratic import QuadraticEnergy, energy_of
from mrfreg.mrf.solvers import Solver, fastpd, solver_named, takes_cliques, trws
from mrfreg.mrf.vectors import Differences
from mrfreg.registration.deformable.data_term import DataTerm
from mrfreg.registration.deformable.label_spaces import AdaptiveLabels, GradientLabels, LabelSpace
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.descent import Step, descend
from mrfreg.regularizers import membrane
from mrfreg.regularizers.labelling import regularizer_named
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.bspline import BSpline, control_grid

_ANCHOR = 3
"""A shift costs as much as a ramp that reaches it over a third of the scan.

Smoothness alone would leave a common shift free to overrule the linear stage, which had better evidence for it.
"""
_RIGID = 5
"""Labels cannot turn a body, so the labelling only stiffens it; it is made exactly rigid afterwards."""
_EVEN_STRAIN = 0.25
"""The strain at which the absolute and the quadratic penalty cost the same."""
_MOST_CARRIERS = 2_000_000
_MODE_LEVELS, _MODE_CYCLES = 2, 12


def label_control_points(
    pair: Pair, settings: Settings, progress: Progress, start: BSpline | None = None
) -> BSpline | None:
    deformable, prior = settings.deformable, pair.prior
    spline = prior.usual if prior else start
    for number, level in enumerate(label_levels(settings)):
        nodes, level = (prior.nodes, prior.level(level)) if prior else (control_grid(pair.region, level.grid_mm), level)
        carrier = _carrier(nodes, pair) if regularizer_named(deformable.regularizer).composes else nodes
        spline = spline.refitted(carrier) if spline else BSpline.zero(carrier)
        problem, part = LevelProblem(pair, nodes, spline, level, settings), progress.level(number, deformable.levels)
        if prior and number < _MODE_LEVELS and len(prior.modes):
            along = partial(_along_modes, problem, prior.modes / 4**number)
            spline = descend(spline, along, solver_named("icm"), _MODE_CYCLES, 0.5, part.part(0, 0), least_scale=0.1)
        spline = descend(spline, problem.step, solver_for(deformable), deformable.cycles, deformable.refinement, part)
    return spline


def _carrier(nodes: Grid, pair: Pair) -> Grid:
    """A composition of splines has finer detail than any of them, so it is held on control points twice as close."""
    fits = np.prod(nodes.shape) * 2 ** nodes.non_singleton_axes.sum() < _MOST_CARRIERS
    parts = np.where(nodes.non_singleton_axes & fits & (nodes.spacing_mm > 3.9 * pair.fixed.grid.spacing_mm), 2, 1)
    return nodes.window(0, parts * (np.array(nodes.shape) - 1) + 1, 1 / parts)


def _along_modes(problem: "LevelProblem", modes: Array, spline: BSpline, scale: float) -> Step[BSpline]:
    """One node for each of a prior's modes. Labels at single control points could make such a move only piecemeal."""
    ticks = scale * np.array([0.0, -1.0, 1.0])

    def moved(amounts: Array) -> BSpline:
        update = np.tensordot(amounts, modes, 1).T.reshape(spline.coefficients.shape)
        return BSpline(spline.grid, spline.coefficients + update.astype(np.float32))

    problem.data_term.adapt(spline)
    now, alone = problem.objective(spline), np.eye(len(modes))
    unary = np.array([[problem.objective(moved(t * one)) - now if t else 0 for t in ticks] for one in alone])

    def outcomes(labels: Array) -> Iterator[BSpline]:
        yield moved(ticks[labels])
        yield moved(ticks[labels] * alone[unary.min(1).argmin()])

    energy, stay = TableEnergy.of_cliques(unary, []), np.zeros(len(modes), np.int64)
    return Step(energy, stay, outcomes, lambda candidate: problem.objective(candidate) - now, now, modes.shape[1])


def solver_for(deformable: DeformableSettings) -> Solver:
    def fastest(energy: Energy, start: Array) -> Array:
        if energy.cliques:
            return solver_named("expansion")(energy, start)
        if isinstance(energy, QuadraticEnergy):  # a second sweep lowers the energy a little, and the error not at all
            return trws.solve(energy, start, sweeps=1)
        if regularizer_named(
            deformable.regularizer
        ).momentum:  # it advances by the tiny gains that FastPD would pass over
            return fastpd.solve(energy, start, tolerance=0)
        return fastpd.solve(energy, start)

    return fastest if deformable.solver == "auto" else solver_named(deformable.solver)


def check_solver(deformable: DeformableSettings) -> None:
    if regularizer_named(deformable.regularizer).order > 2:
        if deformable.solver != "auto" and not takes_cliques(deformable.solver):
            raise InputError(
                f"The solver {deformable.solver} needs a pairwise energy, which the regulariser "
                f"{deformable.regularizer} is not: use expansion, swap, fusion or icm."
            )
        if deformable.labels == "adaptive":
            raise InputError(
                f"Adaptive labels need a pairwise energy, which the regulariser {deformable.regularizer} is not."
            )


class LevelProblem:
    """The labelling problems on one grid of `nodes`, starting from `spline`."""

    def __init__(self, pair: Pair, nodes: Grid, spline: BSpline, level: LabelLevel, settings: Settings) -> None:
        self._settings = deformable = settings.deformable
        self._nodes, self._grid_mm, self._regularizer = nodes, level.grid_mm, regularizer_named(deformable.regularizer)
        self.data_term = DataTerm(pair, nodes, spline, level, deformable.measure)
        self._smoothness = settings.stiffness * deformable.smoothness
        self._inertia = (self._smoothness + 1e-3) * (_ANCHOR / min(pair.fixed.size_mm, pair.moving.size_mm)) ** 2
        self._before: BSpline | None = None
        self._prior, self._trust = pair.prior, settings.prior_weight
        self._guides = pair.guides(nodes, spline, settings.point_weight, self._smoothness)
        self._local, self._bodies = pair.stiffness_at(nodes), pair.tissue.bodies(nodes, pair.matrix)
        if deformable.labels == "gradient":
            self._space: LabelSpace = GradientLabels(level.step_mm * np.arange(level.steps + 1), self._gradient)
        else:
            space = AdaptiveLabels if deformable.labels == "adaptive" else LabelSpace
            self._space = space(
                level.step_mm * pattern(deformable.pattern, level.steps, pair.region.non_singleton_axes)
            )

    def step(self, spline: BSpline, scale: float) -> Step[BSpline]:
        self.data_term.adapt(spline)
        vectors, nodes = self._space.vectors(spline, scale), self._nodes
        if self._regularizer.composes:
            vectors = vectors.clip(-FLUID_REACH * nodes.spacing_mm, FLUID_REACH * nodes.spacing_mm)
        stay = np.full(np.prod(nodes.shape), self._space.still)
        unary = self.data_term.costs(spline, vectors, self._space.still)
        unary += (self._inertia * (vectors**2).sum(-1)).astype(np.float32)
        energy = self._energy(spline, vectors, unary)

        def outcomes(labels: Array) -> Iterator[BSpline]:
            self._space.learn(energy)
            chosen = vectors[labels] if vectors.ndim == 2 else vectors[np.arange(len(labels)), labels]
            update = chosen.T.reshape(3, *nodes.shape).astype(np.float32, order="C")
            before, self._before = self._before, spline
            if before and before is not spline and self._regularizer.momentum:
                carried = self._regularizer.momentum * (spline.coefficients - before.coefficients)
                yield BSpline(nodes, spline.coefficients + update + carried)
            for share in (1.0, 0.5):
                if self._regularizer.composes:
                    yield spline.after(BSpline(nodes, share * update))
                else:
                    yield BSpline(nodes, spline.coefficients + share * update)

        return Step(energy, stay, outcomes, self.objective, per=len(stay))

    def objective(self, spline: BSpline) -> float:
        unary = self.data_term.now(spline)
        return self._energy(spline, np.zeros((1, 3)), unary)(np.zeros(len(unary), np.int64))

    def _energy(self, spline: BSpline, vectors: Array, unary: Array) -> Energy:
        for guide in self._guides:
            guide.add_costs(spline, vectors, unary)
        if self._prior:
            self._prior.add_costs(spline, vectors, self._trust, unary)
        terms = self._prior.terms(spline, self._trust) if self._prior else self._smoothing(spline)
        return energy_of(unary, replace(terms, weights=terms.weights * self._stiffening(terms.nodes)), vectors)

    def _smoothing(self, spline: BSpline) -> Differences:
        deformable, current = self._settings, BSpline.zero(self._nodes) if self._regularizer.composes else spline
        terms = self._regularizer.terms(np.moveaxis(current.coefficients, 0, -1))
        power = 1 if deformable.penalty == "absolute" else 2
        weights = terms.weights * (self._smoothness * _EVEN_STRAIN ** (2 - power) / self._grid_mm**power)
        return replace(terms, weights=weights, power=power, limit=deformable.truncation * self._grid_mm or np.inf)

    def _stiffening(self, cliques: Array) -> Array:
        factors = np.ones(len(cliques))
        if self._local is not None:
            factors *= np.exp(np.log(self._local).reshape(-1)[cliques].mean(1))
        if self._bodies:
            factors[self._bodies.is_rigid.reshape(-1)[cliques].all(1)] *= _RIGID
        return factors

    def _gradient(self, spline: BSpline) -> Array:
        """Of the cost and the elastic penalty. The fusion then weighs each step by the regulariser in use."""
        gradient = self.data_term.gradient(spline)
        if not self._regularizer.composes:
            membrane.add_gradient(spline.coefficients, spline.grid.spacing_mm, 2 * self._smoothness, 0, gradient)
        for guide in self._guides:
            guide.add_gradient(spline, gradient)
        gradient[~self._nodes.non_singleton_axes] = 0
        return gradient
