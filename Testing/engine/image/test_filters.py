import numpy as np
import pytest
from scipy import ndimage

from mrfreg.image import components
from mrfreg.image.box_filter import box_maximum, box_mean, grown
from mrfreg.image.separable import Separable

SHAPES = [(7, 20, 23), (1, 20, 23), (9, 1, 12), (9, 12, 1), (2, 3, 70)]


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("radii", [(1, 1, 1), (0, 2, 3), (4, 0, 5), (2, 2, 0)])
def test_box_mean(shape, radii):
    values = noise(shape)
    expected = ndimage.uniform_filter(values, 2 * np.array(radii) + 1, mode="nearest")
    np.testing.assert_allclose(box_mean(values, radii), expected, atol=1e-5)


@pytest.mark.parametrize(("before", "after"), [((5, 6, 7), (9, 3, 11)), ((1, 37, 7), (1, 50, 11))])
def test_separable_maps_equal_their_matrices(before, after):
    values, matrices = noise((2, *before)), [np.triu(noise((n, m), n), -2) for n, m in zip(after, before, strict=True)]
    np.testing.assert_allclose(
        Separable(matrices)(values), np.einsum("czyx,iz,jy,kx->cijk", values, *matrices), rtol=1e-5
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("radii", [(1, 1, 1), (0, 2, 3), (4, 0, 9)])
def test_a_mask_grows_by_a_box(shape, radii):
    marked = noise(shape) > 0.98
    assert np.array_equal(grown(marked, radii), ndimage.maximum_filter(marked, 2 * np.array(radii) + 1))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("share", [0, 0.25, 0.45])
def test_components_are_those_that_scipy_finds(shape, share):
    marked = noise(shape) < share
    expected, found = ndimage.label(marked)[0], components.numbered(marked)
    assert np.array_equal(found, expected)
    assert components.boxes(found, [0, 0, 0]) == ndimage.find_objects(expected)
    filled = ndimage.binary_fill_holes(np.squeeze(~marked)).reshape(shape)
    assert np.array_equal(components.pockets(marked), filled & marked)


@pytest.mark.parametrize("radii", [(0, 0, 0), (1, 2, 3), (7, 0, 30)])
def test_growing_is_a_maximum_over_the_box(radii):
    values = np.random.default_rng(0).random((6, 11, 21), np.float32)
    expected = ndimage.maximum_filter(values, 2 * np.array(radii) + 1)
    assert np.array_equal(box_maximum(values, radii), expected)
    assert np.array_equal(grown(values > 0.995, radii), expected > 0.995)
