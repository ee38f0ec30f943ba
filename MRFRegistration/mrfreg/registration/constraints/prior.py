"""A learned deformation prior (thesis §4.1.4), as terms of the labelling's energy."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfreg.config.label_levels import LabelLevel
from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.image.grid import Grid
from mrfreg.mrf.energy import soft_minimum
from mrfreg.mrf.vectors import Differences
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.bspline import BSpline

_NODE_NAT, _EDGE_NAT = 0.002, 0.015
"""What a unit of negative log probability costs, in the units of a measure's mean over a control cell."""


@dataclass(frozen=True, eq=False)
class Prior:
    """Displacements are millimetres along the axes of `nodes`, and leave out the linear stage."""

    reference: Grid
    """The fixed scan's grid, in standard order."""
    nodes: Grid
    shares: Array
    """Of each node's Gaussians, (nodes, components). The `means` and `covariances` follow suit."""
    means: Array
    covariances: Array
    modes: Array
    """(modes, nodes, 3): the main ways in which the examples differ from their mean, each one standard deviation."""
    clusters: Array
    edges: Array
    """They join nodes of one cluster, with the `variances` of their differences in what the modes leave unexplained."""
    variances: Array

    def fitted(self, settings: Settings, fixed: Grid) -> Settings:
        """The prior takes the place of the regulariser and of the refinement, which would forget it."""
        if settings.model != "bspline":
            raise InputError("A prior describes a B-spline: choose that model, or leave the prior out.")
        spacing_mm = float(self.nodes.spacing_mm[self.nodes.non_singleton_axes].mean())
        apart_mm = np.linalg.norm(fixed.corners - self.reference.corners, axis=1).max()
        if apart_mm > spacing_mm / 2 or fixed.positions_in(self.nodes) is None:
            raise InputError("The prior was learned on a fixed scan with another field of view, so it does not apply.")
        deformable = settings.deformable
        deformable = replace(
            deformable, first_grid_mm=spacing_mm, levels=max(deformable.levels, 3), cycles=max(deformable.cycles, 2)
        )
        deformable, polish = replace(deformable, regularizer="elastic"), replace(settings.polish, levels=0)
        return replace(settings, grid_spacing_mm=spacing_mm, caution=0.0, deformable=deformable, polish=polish)

    def level(self, level: LabelLevel) -> LabelLevel:
        """The level, scaled a little so that its cells are the prior's."""
        ratio = float(self.nodes.spacing_mm[self.nodes.non_singleton_axes].mean()) / level.grid_mm
        return replace(level, voxel_mm=ratio * level.voxel_mm, step_mm=ratio * level.step_mm)

    @cached_property
    def usual(self) -> BSpline:
        mean = np.einsum("nk,nki->in", self.shares, self.means)
        return BSpline(self.nodes, np.ascontiguousarray(mean, np.float32).reshape(3, *self.nodes.shape))

    def add_costs(self, spline: BSpline, vectors: Array, weight: float, unary: Array) -> None:
        """Adds to `unary` (nodes, labels) the negative log density of where each label leads."""
        current = spline.coefficients.reshape(3, -1).T
        for some in np.array_split(np.arange(len(unary)), 1 + unary.size // 200_000):
            places = current[some, None] + (vectors if vectors.ndim == 2 else vectors[some])
            costs = surprise(places, self.shares[some], self.means[some], self.covariances[some])
            unary[some] += weight * _NODE_NAT * soft_minimum(costs, 1, 1.0)

    def terms(self, spline: BSpline, weight: float) -> Differences:
        apart = (spline.coefficients - self.usual.coefficients).reshape(3, -1).T
        first, second = unexplained(apart, self.modes)[self.edges.T]
        weights = weight * _EDGE_NAT / (2 * self.variances)
        return Differences(self.edges, np.array([[1, -1]]), (first - second)[None], weights[None])


def unexplained(apart: Array, modes: Array) -> Array:
    """What is left of displacements (..., nodes, 3) once their parts along the orthogonal `modes` are taken out."""
    amounts = np.tensordot(apart, modes, ((-2, -1), (1, 2))) / (modes**2).sum((1, 2))
    return np.asarray(apart - np.tensordot(amounts, modes, 1))


def surprise(places: Array, shares: Array, means: Array, covariances: Array) -> Array:
    """-log(share · density), up to a constant, of `places` (nodes, n, 3) under each Gaussian: (nodes, Gaussians, n)."""
    apart = places[:, None] - means[:, :, None]
    distances = (apart @ np.linalg.inv(covariances) * apart).sum(-1)
    return np.asarray(
        (distances + np.linalg.slogdet(covariances)[1][..., None]) / 2 - np.log(shares + 1e-30)[..., None]
    )
