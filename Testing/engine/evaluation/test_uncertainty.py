import numpy as np
import pytest
from scipy import ndimage, stats

from heads import MOVED, STILL, WARPED, part, scan
from mrfreg.evaluation.uncertainty import uncertainty
from mrfreg.image.grid import Image, map_points
from mrfreg.phantom import Head, rigid_motion
from mrfreg.registration.preparation import prepare
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.resample import resample, values_at
from mrfreg.transforms.transform import Transform
from planes import GRID, plane


def test_uncertainty_is_high_where_the_transform_is_wrong_or_the_images_are_blank():
    values = plane(seed=1).values.copy()
    x, y, _ = np.moveaxis(GRID.points(), -1, 0)
    blank, bump = np.hypot(x + 25, y - 30), np.hypot(x - 45, y + 30)
    values[blank < 25] = 500
    wrong = Transform(deformation=BSpline.through(GRID, np.exp(-((bump[..., None] / 25) ** 4)) * (5, 0, 0)))
    scans = prepare(plane(), "fixed"), prepare(Image(values, GRID), "moving")
    stated = uncertainty(*scans, wrong, GRID).values
    elsewhere = np.median(stated[(blank > 45) & (bump > 45) & (np.abs(np.hypot(x / 62, y / 78) - 1) < 0.1)])
    assert 0.3 < elsewhere < 1.5
    assert min(np.median(stated[blank < 10]), np.median(stated[bump < 15])) > 1.5 * elsewhere


def test_uncertainty_is_greatest_where_the_moving_scan_has_no_data():
    fixed = scan(STILL, "t1")
    upper = Image(fixed.values[30:], fixed.grid.window((30, 0, 0), fixed.values[30:].shape))
    stated = uncertainty(prepare(fixed, "fixed"), prepare(upper, "moving"), Transform(), fixed.grid).values
    assert stated[:28].min() > 2 * np.median(stated[35:50, 25:50, 15:40])


def stated_and_true(head, transform):
    fixed = scan(STILL, "t1")
    stated = uncertainty(prepare(fixed, "fixed"), prepare(scan(head, "t2"), "moving"), transform, fixed.grid).values
    points, matches = head.landmarks()
    errors = np.linalg.norm(transform.to_moving(points) - matches, axis=1)
    return ndimage.map_coordinates(stated, map_points(fixed.grid.inverse, points).T, order=1), errors


def test_uncertainty_follows_an_error_of_rotation_about_an_axis_off_the_middle():
    off_middle = rigid_motion((0, 0, 0), (35, 0, 0))
    turn = off_middle @ rigid_motion((0, 0, 2), (0, 0, 0)) @ np.linalg.inv(off_middle)
    stated, errors = stated_and_true(MOVED, Transform(MOVED.pose @ turn))
    assert stats.spearmanr(stated, errors)[0] > 0.8
    assert np.mean(errors < 2 * stated) > 0.95


def test_uncertainty_shows_a_small_shift_even_in_the_middle():
    right, _ = stated_and_true(MOVED, Transform(MOVED.pose))
    shifted, _ = stated_and_true(MOVED, Transform(MOVED.pose @ rigid_motion((0, 0, 0), (1.5, 0, 0))))
    assert 2 * shifted.min() > 1.5
    assert np.median(shifted) > 1.5 * np.median(right)


@pytest.mark.parametrize("head", [WARPED, Head(MOVED.pose, 12.0)], ids=["a little", "beyond the trial's reach"])
def test_uncertainty_of_a_rigid_result_shows_anatomy_that_has_bent(head):
    stated, errors = stated_and_true(head, Transform(head.pose))
    assert np.mean(errors < 2 * stated) > 0.95
    assert 0.8 < np.median(stated / errors) < 2
    assert stats.spearmanr(stated, errors)[0] > 0.6


@pytest.mark.parametrize("is_rigid", [True, False])
def test_uncertainty_shows_one_place_that_is_wrong_by_more_than_the_trial_reaches(is_rigid):
    x, y, _ = np.moveaxis(GRID.points(), -1, 0)
    distance = np.hypot(x - 15, y + 20)
    bump = Transform(deformation=BSpline.through(GRID, np.exp(-((distance[..., None] / 28) ** 2)) * (12, 0, 0)))
    fixed, transform = (resample(plane(), bump, GRID), Transform()) if is_rigid else (plane(), bump)
    stated = uncertainty(prepare(fixed, "fixed"), prepare(plane(seed=1), "moving"), transform, GRID).values
    assert 8 < np.median(stated[distance < 8]) < 16
    assert np.median(stated[(distance > 55) & (np.hypot(x / 62, y / 78) < 1)]) < 2


def test_uncertainty_of_a_right_pose_between_ct_and_mr_has_no_hot_spot():
    fixed = scan(STILL, "t1")
    scans = prepare(fixed, "fixed"), prepare(scan(MOVED, "ct"), "moving")
    stated = uncertainty(*scans, Transform(MOVED.pose), fixed.grid)
    assert values_at(stated, MOVED.landmarks()[0]).max() < 2.5


@pytest.mark.parametrize("slices", [1, 3])
def test_uncertainty_is_finite_for_a_slice_or_a_slab_in_a_volume(slices):
    fixed = part(scan(STILL, "t1"), 0, 30, slices)
    scans = prepare(fixed, "fixed"), prepare(scan(MOVED, "t2"), "moving")
    assert 0 < np.median(uncertainty(*scans, Transform(MOVED.pose), fixed.grid).values) < 4


def test_uncertainty_is_high_everywhere_if_the_scans_do_not_overlap():
    fixed = scan(STILL, "t1")
    scans, away = (prepare(fixed, "fixed"), prepare(fixed, "moving")), rigid_motion((0, 0, 0), (900, 0, 0))
    assert uncertainty(*scans, Transform(away), fixed.grid).values.min() > 4
