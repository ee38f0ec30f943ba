import numpy as np
import pytest

from heads import STILL, changed, part, placed, register, scan
from mrfreg.image.grid import map_points
from mrfreg.phantom import rigid_motion


def stations(contrast, shared):
    whole = scan(STILL, contrast)
    again = changed(whole, whole.values + np.random.default_rng(5).normal(0, 6, whole.grid.shape))
    overlap = part(whole, 0, 32 - shared // 2, shared).grid.points()[:, 20:55:4, 15:45:4].reshape(-1, 3)
    return part(whole, 0, 0, 32 + shared // 2), part(again, 0, 32 - shared // 2, 32 + shared // 2), overlap


@pytest.mark.parametrize("preset", ["fusion", "general"])
@pytest.mark.parametrize(("contrast", "shared"), [("ct", 8), ("t1", 8), ("t1", 14)])
def test_two_stations_with_right_headers_stay_where_they_are(preset, contrast, shared):
    lower, upper, overlap = stations(contrast, shared)
    result = register(lower, upper, preset)
    assert np.linalg.norm(result.to_moving(overlap) - overlap, axis=1).mean() < 0.6
    assert not result.doubts


def test_stations_that_moved_a_little_are_corrected():
    lower, upper, overlap = stations("t1", 14)
    pose = rigid_motion((0, 0, 2), (3, -2, 0))
    result = register(lower, placed(upper, pose), "fusion")
    assert np.linalg.norm(result.to_moving(overlap) - map_points(pose, overlap), axis=1).mean() < 0.7


def test_headers_that_overlap_well_and_are_wrong_are_overruled():
    pose, points = rigid_motion((0, 0, 180), (0, 0, 0)), STILL.landmarks()[0]
    result = register(scan(STILL, "ct"), placed(scan(STILL, "t1"), pose), "fusion")
    assert np.linalg.norm(result.to_moving(points) - map_points(pose, points), axis=1).mean() < 0.7
