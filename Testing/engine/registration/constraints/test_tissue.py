import numpy as np
import pytest

import mrfreg
from heads import STILL, WARPED, changed, error_mm, register, scan
from mrfreg import phantom
from mrfreg.image.grid import Image

POINTS = STILL.landmarks()[0]


def strain(result, points):
    """The largest change in the distance between any two of the points, in millimetres."""
    before, after = (np.linalg.norm(where[:, None] - where, axis=-1) for where in (points, result.to_moving(points)))
    return np.abs(after - before).max()


@pytest.mark.parametrize("preset", ["general", "classic"])
def test_a_rigid_region_keeps_its_shape_while_the_rest_bends(preset):
    grid = STILL.grid((4.0, 5.0, 3.0), (0, 0, 25))
    region = Image(3 * (np.linalg.norm(grid.points() - phantom.TUMOUR_CENTRE, axis=-1) < 22).astype(np.uint8), grid)
    inside = phantom.TUMOUR_CENTRE + np.random.default_rng(0).uniform(-8, 8, (30, 3))
    free, held = (
        register(scan(STILL, "t1"), scan(WARPED, "t1"), preset, {"grid_spacing_mm": 9}, **more)
        for more in ({}, {"rigid": region})
    )
    assert strain(held, inside) < 0.1
    assert strain(free, inside) > 0.7
    assert error_mm(held.to_moving, WARPED) < error_mm(free.to_moving, WARPED) + 0.7


def test_a_stiffness_map_acts_where_it_is_high():
    grid = STILL.grid((8.0, 8.0, 8.0)).padded(4)
    stiff_left = Image(np.where(grid.points()[..., 0] > 0, 1000.0, 1.0), grid)
    free, held = (
        register(scan(STILL, "t1"), scan(WARPED, "t1"), settings={"stiffness": 5}, **more)
        for more in ({}, {"stiffness_map": stiff_left})
    )
    left, right = POINTS[POINTS[:, 0] > 20], POINTS[POINTS[:, 0] < -20]
    assert strain(held, left) < 0.5 * strain(free, left)
    assert strain(held, right) > 0.7 * strain(free, right)
    with pytest.raises(mrfreg.InputError, match="where 1 is usual"):
        register(scan(STILL, "t1"), scan(WARPED, "t1"), stiffness_map=changed(stiff_left, -stiff_left.values))
