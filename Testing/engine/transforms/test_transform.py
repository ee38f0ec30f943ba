import numpy as np
import pytest
import SimpleITK as sitk

import heads
from mrfreg.image.grid import Grid, Image
from mrfreg.image.sampling import Warp, warp
from mrfreg.io.itk_objects import from_itk_transform, to_itk_transform
from mrfreg.phantom import rigid_motion
from mrfreg.transforms import folding, jacobian_lattice
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.bspline_warp import BSplineWarp
from mrfreg.transforms.resample import resample_volume
from mrfreg.transforms.transform import Transform

SHAPES = [(7, 20, 23), (1, 20, 23), (9, 1, 12), (9, 12, 1), (2, 3, 70)]


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def awkward_grid(shape):
    """Oblique, left-handed and sheared."""
    skew = np.diag([3.0, -2.0, 2.5, 1.0])
    skew[1, 0] = 0.7
    return (
        Image(np.zeros(shape), Grid(shape, rigid_motion((20, -10, 15), (40, -30, 900)) @ skew)).in_standard_order().grid
    )


def random_spline(grid, size_mm, seed=0):
    nodes = control_grid(grid, 9.0)
    return BSpline(
        nodes,
        (size_mm * (noise((3, *nodes.shape), seed) - 0.5) * nodes.non_singleton_axes[:, None, None, None]).astype(
            np.float32
        ),
    )


@pytest.mark.parametrize("shape", [*SHAPES, (3, 4, 600)])
def test_a_spline_warp_equals_the_warp_by_its_field_and_goes_back_by_the_chain_rule(shape):
    grid, values, derivative = Grid(shape, np.eye(4)), noise(shape, 1), noise(shape, 2)
    spline, slopes = random_spline(grid, 3), np.empty((3, *shape), np.float32)
    fast = BSplineWarp(Warp(values, np.eye(4), np.eye(3), shape), spline.bases(grid), 0.5)
    plain = warp(values, np.eye(4), np.eye(3), spline.on(grid), gradient=slopes)
    np.testing.assert_allclose(fast(spline.coefficients), plain, atol=1e-4)
    expected = np.einsum("czyx,zi,yj,xk->cijk", 0.5 * slopes * derivative, *spline.bases(grid), optimize=True)
    np.testing.assert_allclose(fast.back(derivative), expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(12, 20, 23), (1, 20, 23)])
def test_a_transform_equals_its_itk_copy_everywhere_and_comes_back(shape):
    grid = awkward_grid(shape)
    transform = Transform(rigid_motion((5, 10, 15), (1, 2, 3)), random_spline(grid, 5).faded())
    points = (
        grid.window(-25 * grid.non_singleton_axes, (9, 9, 9), 8.3 * grid.non_singleton_axes).points().reshape(-1, 3)
    )
    copy = to_itk_transform(transform)
    np.testing.assert_allclose(transform.to_moving(points), heads.through(copy)(points), atol=1e-4)
    np.testing.assert_allclose(from_itk_transform(copy).to_moving(points), transform.to_moving(points), atol=1e-4)
    np.testing.assert_allclose(transform.to_fixed(transform.to_moving(points)), points, atol=1e-3)
    voxels = grid.points().reshape(-1, 3)
    np.testing.assert_allclose(
        transform.displacement(grid).reshape(-1, 3), transform.to_moving(voxels) - voxels, atol=1e-3
    )


@pytest.mark.parametrize("labels", [False, True])
def test_resampling_matches_simpleitk(labels):
    fixed = awkward_grid((12, 20, 23))
    moving = Image(
        (200 * noise((15, 21, 19))).astype(np.uint8),
        Grid((15, 21, 19), fixed.matrix @ rigid_motion((3, 4, 5), (0, 0, 0))),
    )
    transform = Transform(rigid_motion((0.1, 0, 0), (1, 2, -1)), random_spline(fixed, 4).faded())
    reference, kind = (
        heads.itk(Image(noise(fixed.shape), fixed)),
        sitk.sitkNearestNeighbor if labels else sitk.sitkLinear,
    )
    expected = sitk.Resample(heads.itk(moving), reference, to_itk_transform(transform), kind, 0, sitk.sitkFloat32)
    found = resample_volume(moving, transform, fixed, False, "nearest" if labels else "linear", 0).values
    assert found.dtype == np.uint8
    assert found.mean() > 50
    assert np.abs(found - sitk.GetArrayViewFromImage(expected)).max() < 0.51


def test_refitting_on_a_finer_grid_keeps_the_deformation():
    grid = awkward_grid((20, 30, 30))
    coarse = random_spline(grid, 5)
    assert np.abs(coarse.refitted(control_grid(grid, 4.5)).on(grid) - coarse.on(grid)).max() < 0.06


def test_determinants_match_finite_differences():
    grid = awkward_grid((12, 20, 23))
    transform, points = Transform(deformation=random_spline(grid, 9)), grid.points().reshape(-1, 3)
    columns = [
        (transform.to_moving(points + step) - transform.to_moving(points - step)) / 0.02 for step in 0.01 * np.eye(3)
    ]
    expected = np.linalg.det(np.stack(columns, -1))
    np.testing.assert_allclose(transform.jacobian(grid).ravel(), expected, atol=1e-3)
    np.testing.assert_allclose(transform.deformation.determinants_at(points), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(14, 30, 30), (1, 40, 40)])
def test_repair_leaves_no_fold_and_spares_what_is_far_from_one(shape, seed):
    grid = awkward_grid(shape)
    spline = random_spline(grid, 2, seed)
    spline.coefficients[:, :3, :3, :3] *= 40
    points = grid.window(0, 3 * np.array(grid.shape) - 2, 1 / 3).points().reshape(-1, 3)
    assert spline.determinants_at(points).min() < 0
    repaired = folding.unfolded(spline, grid)
    assert repaired.determinants_at(points).min() > 0
    assert np.array_equal(repaired.coefficients[:, -1, -1, -1], spline.coefficients[:, -1, -1, -1])


@pytest.mark.parametrize("seed", range(20))
def test_repair_finds_a_fold_at_any_one_control_point(seed):
    random, grid = np.random.default_rng(seed), awkward_grid((12, 14, 13))
    spline = BSpline.zero(grid)
    spline.coefficients[:, *random.integers(12, size=3)] = 5 * grid.spacing_mm.max() * random.normal(size=3)
    points = grid.window(0, 3 * np.array(grid.shape) - 2, 1 / 3).points().reshape(-1, 3)
    assert folding.unfolded(spline, grid).determinants_at(points).min() > 0


@pytest.mark.parametrize("step", [(1, 1, 1), (-1, -1, -1), (5, -5, 0.3)])
@pytest.mark.parametrize("shape", SHAPES)
def test_determinants_on_a_parallel_grid_equal_those_at_its_points(shape, step):
    whole = awkward_grid(shape)
    spline, last = random_spline(whole, 6), np.array(whole.shape) - 1
    grid = whole.window(last * np.less(step, 0), last // np.abs(step) + 1, step)
    found = jacobian_lattice.determinants(spline.coefficients, spline.grid, grid)
    assert np.allclose(found.ravel(), spline.determinants_at(grid.points().reshape(-1, 3)), atol=1e-4)
