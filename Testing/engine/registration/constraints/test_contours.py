import numpy as np
import pytest

import mrfreg
from heads import MOVED, STILL, changed, error_mm, register, scan
from mrfreg.image.grid import map_points
from mrfreg.phantom import rigid_motion
from mrfreg.registration.constraints.contours import ContourPull, Surface
from mrfreg.transforms.bspline import BSpline, control_grid

SITE = np.array([-22.0, 30.0, 22.0])


def ball(image, centre, radius_mm):
    return changed(image, (np.linalg.norm(image.grid.points() - centre, axis=-1) < radius_mm).astype(np.uint8))


@pytest.mark.parametrize("preset", ["general", "between-subjects"])
def test_contours_align_what_the_images_do_not_show(preset):
    fixed, moving = scan(STILL, "ct"), scan(MOVED, "ct")
    drawn = ball(fixed, SITE, 12), ball(moving, map_points(MOVED.pose, SITE + (6, 0, 0)), 14)
    result = register(fixed, moving, preset, fixed_structures=drawn[0], moving_structures=drawn[1])
    (row,) = result.figures["structures"]
    assert (row["dice"] > 0.88, row["is_guiding"], result.figures["jacobian"]["folded_voxels"]) == (True, True, 0)
    far = np.array([[35.0, -40, 0]])
    assert np.linalg.norm(result.to_moving(far) - map_points(MOVED.pose, far)) < 3


def test_a_rigid_result_follows_its_contour():
    fixed, moving = scan(STILL, "ct"), scan(MOVED, "t1")
    there = map_points(MOVED.pose, SITE + (4, 0, 0))
    result = register(
        fixed, moving, "fusion", fixed_structures=ball(fixed, SITE, 15), moving_structures=ball(moving, there, 15)
    )
    assert np.linalg.norm(result.to_moving(SITE[None]) - there) < 2
    assert error_mm(result.to_moving, MOVED) < 6


def test_contours_of_different_things_are_doubtful():
    fixed = scan(STILL, "t1")
    with pytest.warns(mrfreg.DoubtfulResult) as doubts:
        register(
            fixed, fixed, "fusion", fixed_structures=ball(fixed, SITE, 10), moving_structures=ball(fixed, SITE, 40)
        )
    assert any("contours of Label 1 are left" in str(one.message) for one in doubts)


def test_the_gradient_and_the_labels_costs_agree_with_the_cost():
    image, matrix = scan(STILL, "t1"), rigid_motion((5, -9, 12), (1, 2, -1))
    surfaces = (Surface.of(ball(image, SITE + shift, 16), 400) for shift in (0, 5))
    spline = BSpline.zero(control_grid(image.grid, 20.0))
    pull, gradient = ContourPull(*surfaces, matrix, spline.grid, spline, 1.0, 0.0), np.zeros_like(spline.coefficients)
    pull.add_gradient(spline, gradient)
    vectors, unary = np.array([[0.5, -0.3, 0.2], [-0.5, 0.3, -0.2]]), np.zeros((gradient[0].size, 2), np.float32)
    shifted = (BSpline(spline.grid, spline.coefficients + np.float32(one).reshape(3, 1, 1, 1)) for one in vectors)
    costs = [pull.add_gradient(one, np.zeros_like(gradient)) for one in shifted]
    pull.add_costs(spline, vectors, unary)
    assert unary.sum(0) == pytest.approx(costs, rel=1e-3)
    assert costs[0] - costs[1] == pytest.approx(2 * gradient.sum((1, 2, 3)) @ vectors[0], rel=0.05)


@pytest.mark.parametrize("box", ["-17,-23,-10,73,67,70", "73 67 70 -17 -23 -10", (-17, 67, -10, 73, -23, 70)])
def test_a_box_is_a_target(box):
    result = register(scan(STILL, "ct"), scan(MOVED, "t1"), "fusion", fixed_box=box)
    assert result.figures["target_lps_mm"] == [28, 22, 30]
    assert error_mm(result.to_moving, MOVED) < 1


@pytest.mark.parametrize("box", ["1,2,3", "0,0,0,0,5,5", "a,b,c,d,e,f", "0,0,0,1,1,nan"])
def test_a_malformed_box_is_refused(box):
    with pytest.raises(mrfreg.InputError, match="two opposite corners"):
        register(scan(STILL, "ct"), scan(MOVED, "t1"), fixed_box=box)


def test_an_organ_that_has_moved_does_not_drag_the_pose():
    fixed, moving = scan(STILL, "ct"), scan(MOVED, "ct")
    there = ball(moving, map_points(MOVED.pose, SITE + (12, 0, 0)), 14)
    guided = register(fixed, moving, fixed_structures=ball(fixed, SITE, 14), moving_structures=there)
    assert guided.mapping.matrix == pytest.approx(register(fixed, moving, "fusion").mapping.matrix, abs=0.1)
