import numpy as np
import pytest
from scipy import ndimage

from mrfreg.image.sampling import sample_poses, warp

SHAPES = [(7, 20, 23), (1, 20, 23), (9, 1, 12), (9, 12, 1), (2, 3, 70)]


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@pytest.mark.parametrize("shape", SHAPES)
def test_sampling_is_trilinear_and_missing_outside(shape):
    values, points = noise(shape), (noise((3, 700), 1) * (np.array(shape)[:, None] + 1) - 1).astype(np.float32)
    inside = (np.abs(points.T - (np.array(shape) - 1) / 2) <= np.array(shape) / 2).all(1)
    expected = np.where(inside, ndimage.map_coordinates(values, points, order=1, mode="nearest"), np.nan)
    np.testing.assert_allclose(sample_poses(values, points, np.eye(4)[None])[0], expected, atol=1e-5)


def test_the_warps_gradient_is_its_derivative():
    values, displacement = noise((9, 30, 31)), 0.2 + 0.3 * noise((3, 6, 20, 21), 1)
    matrix, to_index, gradient = np.eye(4), np.eye(3) + 0.2 * noise((3, 3)), np.empty_like(displacement)
    before = warp(values, matrix, to_index, displacement, gradient=gradient)
    for axis in range(3):
        nudged = displacement.copy()
        nudged[axis] += 0.002
        np.testing.assert_allclose((warp(values, matrix, to_index, nudged) - before) / 0.002, gradient[axis], atol=0.01)
