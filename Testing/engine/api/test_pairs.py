from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import heads
import mrfreg
from heads import STILL, WARPED, itk, register, scan
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.phantom import Head, rigid_motion

POINTS = STILL.landmarks()[0]


@cache
def usual():
    return register(scan(STILL, "ct"), scan(WARPED, "t1")).to_moving(POINTS)


def test_two_python_threads_may_register_at_once():
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: register(scan(STILL, "ct"), scan(WARPED, "t1")).to_moving(POINTS), range(2)))
    assert all(np.array_equal(found, usual()) for found in results)


def test_two_dimensional_images_give_a_two_dimensional_transform():
    def picture(head, contrast):
        grid = Grid((1, 240, 220), np.array([[0, 0, 1, -110], [0, 1, 0, -120], [1, 0, 0, 0], [0, 0, 0, 1.0]]))
        return Image(head.scan(contrast, grid.window((20, 0, 0), grid.shape)).values, grid, 2)

    turned = Head(rigid_motion((0, 0, 130), (8, -5, 0)))
    result = mrfreg.register(itk(picture(STILL, "t1")), itk(picture(turned, "t2")))
    points = STILL.landmarks()[0] * (1, 1, 0)
    assert result.transform.GetDimension() == result.image("warped").GetDimension() == 2
    assert (
        np.linalg.norm(
            heads.through(result.transform)(points[:, :2]) - map_points(turned.pose, points)[:, :2], axis=1
        ).mean()
        < 0.5
    )
    assert result.image("displacement").GetNumberOfComponentsPerPixel() == 2


def test_progress_only_moves_forward_and_can_cancel():
    fractions = []
    register(scan(STILL, "ct"), scan(WARPED, "t1"), progress=lambda update: fractions.append(update.fraction))
    assert np.diff(fractions).min() > -1e-9
    assert 0.9 < fractions[-1] <= 1

    def cancel(update):
        raise mrfreg.Cancelled

    with pytest.raises(mrfreg.Cancelled):
        register(scan(STILL, "ct"), scan(WARPED, "t1"), progress=cancel)
