"""A limb is nearly the same all along, so its CT and PET say little about a shift along it."""

from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk

import mrfreg
from heads import itk, placed
from mrfreg.image.grid import Grid, Image
from mrfreg.phantom import rigid_motion

LESION = np.array([(22.0, -15, 5), (10, -25, -10), (30, -5, 20)])


def tissue_on(spacing_mm):
    size = np.ceil(np.array([190, 190, 180]) / spacing_mm).astype(int)
    matrix = np.diag([*spacing_mm, 1.0])
    matrix[:3, 3] = -(size - 1) / 2 * spacing_mm
    grid = Grid(tuple(size[::-1].tolist()), matrix[:, [2, 1, 0, 3]])
    x, y, z = np.moveaxis(points := grid.points(), -1, 0)
    radius = np.hypot(x, 1.15 * y + 0.004 * x**2) - 0.07 * z
    is_lesion = np.linalg.norm((points - LESION[0]) / (24, 22, 36), axis=-1) < 1
    return grid, np.select([radius > 72, radius > 60, np.hypot(x + 20, y - 14) < 12, is_lesion], [0, 1, 2, 3], 4)


@cache
def ct_and_pet(seed):
    random, (fine, tissue), (coarse, uptake) = (
        np.random.default_rng(seed),
        tissue_on((1.5, 1.5, 3.3)),
        tissue_on((5.0, 5.0, 3.3)),
    )
    ct = Image(np.take((-1000, -100, 900, 45, 50), tissue) + random.normal(0, 20, fine.shape), fine)
    counts = Image(np.take((0.02, 0.3, 0.4, 6, 0.7), uptake) * random.gamma(1, 1, coarse.shape), coarse)
    return ct, Image(sitk.GetArrayFromImage(sitk.SmoothingRecursiveGaussian(itk(counts), 4)), coarse)


@pytest.mark.parametrize("seed", range(3))
def test_a_pet_that_its_scanner_aligned_stays_where_it_is(seed):
    result = mrfreg.register(*map(itk, ct_and_pet(seed)), "fusion")
    assert np.linalg.norm(result.to_moving(LESION) - LESION, axis=1).mean() < 1.5
    assert not result.doubts


def test_a_true_shift_across_the_limb_is_still_followed():
    ct, pet = ct_and_pet(0)
    result = mrfreg.register(itk(ct), itk(placed(pet, rigid_motion((0, 0, 0), (6, -5, 0)))), "fusion")
    assert (result.to_moving(LESION) - LESION).mean(0)[:2] == pytest.approx((6, -5), abs=2)
