import itertools

import numpy as np
import pytest

import bodies
import heads
from mrfreg.image.grid import Grid
from mrfreg.registration.deformable.mesh_crf import LEAST_VOLUME, DeformedMesh
from mrfreg.regularizers import simplices
from mrfreg.transforms.mesh import Mesh

SHAPES = [(1, 30, 41), (14, 17, 22), (25, 1, 31)]


def random_mesh(shape, layered=False):
    grid = Grid(shape, heads.MOVED.pose @ np.diag([2.0, 1.0, 1.5, 1.0]))
    layers = (bodies.texture(shape, 0, [4]) > 0) * layered
    return Mesh.over(grid, 8, layers, bodies.texture(shape, 1).astype(np.float32)), layers


@pytest.mark.parametrize("shape", SHAPES)
def test_an_adapted_mesh_carries_each_layers_affine_motion_exactly(shape):
    mesh, layers = random_mesh(shape, layered=True)
    wide = mesh.grid.non_singleton_axes
    motions = np.random.default_rng(0).normal(0, 0.1, (2, wide.sum(), wide.sum()))
    shifts = np.einsum("nj,njk->nk", mesh.vertices, motions[mesh.layers])
    places = (np.moveaxis(np.indices(shape), 0, -1) * mesh.grid.spacing_mm)[..., wide]
    expected = np.einsum("...j,...jk->k...", places, motions[layers.astype(int)])
    assert np.allclose(mesh.spread(shifts[mesh.simplices])[wide], expected, atol=1e-4)
    grown = np.roll(layers, 9, 2)
    expected = np.einsum("...j,...jk->k...", places, motions[grown.astype(int)])
    assert np.allclose(mesh.on(mesh.grid, grown).spread(shifts[mesh.simplices])[wide], expected, atol=1e-3)
    assert all(len(np.intersect1d(*two)) == 0 for two in itertools.combinations(mesh.simplices.T, 2))


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_each_penalty_leaves_just_its_own_motions_free(shape):
    mesh, _ = random_mesh(shape)
    count = mesh.vertices.shape[1]
    turn, shear = np.eye(count), np.eye(count) + np.eye(count, k=1) * 0.3
    turn[:2, :2] = [[0.8, -0.6], [0.6, 0.8]]

    def cost(penalty, moved):
        nodes, costs = penalty(mesh)
        return costs((moved - mesh.vertices).astype(np.float32)[nodes]).mean()

    assert (
        cost(simplices.angles, 1.3 * mesh.vertices @ turn + 5)
        < 1e-3
        < 0.1
        < cost(simplices.angles, mesh.vertices @ shear)
    )
    assert (
        cost(simplices.affine, mesh.vertices @ shear)
        < 1e-3
        < 0.1
        < cost(simplices.affine, mesh.vertices + np.sin(mesh.vertices))
    )


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_any_tangle_ends_as_a_field_without_folds(shape):
    mesh, _ = random_mesh(shape)
    bent = DeformedMesh(mesh, np.random.default_rng(0).normal(0, 5, mesh.vertices.shape)).untangled()
    assert mesh.volume_ratios(bent.shifts[mesh.simplices]).min() >= LEAST_VOLUME
    field, points = bent.field(mesh.grid, None), mesh.grid.points().reshape(-1, 3)[::7]
    assert field.determinants.min() > 0
    assert np.quantile(field.invert_points(points + field.at(points) @ mesh.grid.axes.T)[1], 0.99) < 0.01
