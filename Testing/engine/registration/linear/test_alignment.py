import numpy as np
import pytest
from scipy import ndimage

import mrfreg
from heads import MOVED, STILL, changed, error_mm, near, placed, register, scan
from mrfreg import phantom
from mrfreg.config.settings import MEASURES
from mrfreg.image.grid import Image, map_points
from mrfreg.phantom import Head, rigid_motion


@pytest.mark.filterwarnings("ignore::mrfreg.DoubtfulResult")
def test_a_tiny_mask_is_accepted_and_one_elsewhere_is_refused():
    grid = scan(STILL, "t1").grid
    speck = Image(np.ones((2, 2, 2), np.uint8), grid.window((35.4, 30.4, 30.4), (2, 2, 2), 0.05))
    assert error_mm(register(scan(STILL, "t1"), scan(MOVED, "t1"), "fusion", fixed_ignore=speck).to_moving, MOVED) < 0.5
    target = Image((STILL.tissues(grid).values == phantom.TUMOUR).astype(np.uint8), grid)
    result = register(scan(STILL, "t1"), scan(MOVED, "t1"), "fusion", fixed_mask=target)
    assert result.to_moving([phantom.TUMOUR_CENTRE])[0] == pytest.approx(
        map_points(MOVED.pose, phantom.TUMOUR_CENTRE), abs=1.0
    )
    with pytest.raises(mrfreg.InputError, match="does not overlap"):
        register(scan(STILL, "t1"), scan(MOVED, "t1"), fixed_mask=placed(speck, rigid_motion((0, 0, 0), (999, 0, 0))))


def test_a_mask_on_featureless_tissue_leaves_the_whole_alignment_and_says_so():
    ct = scan(STILL, "ct")
    inside = np.linalg.norm(ct.grid.points() - (0, 4, 12), axis=-1)
    blank = changed(ct, np.where(inside < 45, np.random.default_rng(0).normal(30, 4, inside.shape), ct.values))
    with pytest.warns(mrfreg.DoubtfulResult, match="mask holds too little"):
        result = register(blank, scan(MOVED, "t1"), "fusion", fixed_mask=changed(ct, (inside < 25).astype(np.uint8)))
    assert error_mm(result.to_moving, MOVED) < 0.5
    assert result.figures["guided_by"] == ["fixed mask"]


def test_a_small_mask_follows_local_motion_that_the_rest_does_not_share():
    grid, nudged = scan(STILL, "t1").grid, Head(rigid_motion((0, 0, 0), (3, -2, 2)))
    distance = np.linalg.norm(grid.points() - phantom.TUMOUR_CENTRE, axis=-1)
    moving = Image(np.where(distance < 35, nudged.scan("t2", grid).values, STILL.scan("t2", grid).values), grid)
    result = register(scan(STILL, "t1"), moving, "fusion", fixed_mask=Image((distance < 25).astype(np.uint8), grid))
    assert result.to_moving([phantom.TUMOUR_CENTRE])[0] == pytest.approx(phantom.TUMOUR_CENTRE + (3, -2, 2), abs=0.6)
    assert not result.doubts


@pytest.mark.parametrize(
    ("model", "matrix"),
    [
        ("translation", rigid_motion((0, 0, 0), (300, -40, 25))),
        ("rigid", MOVED.pose),
        ("similarity", MOVED.pose @ np.diag([1.1, 1.1, 1.1, 1])),
        ("affine", MOVED.pose @ np.array([[1.08, 0.06, 0, 0], [0, 0.93, 0.05, 0], [0, 0, 1.04, 0], [0, 0, 0, 1]])),
    ],
)
def test_each_linear_model_recovers_its_motion_as_a_matrix(model, matrix):
    result = register(scan(STILL, "ct"), placed(scan(STILL, "t1", tilt=(9, 9, 0)), matrix), model=model)
    assert error_mm(result.to_moving, Head(matrix)) < 0.6
    assert result.transform.IsLinear()
    assert not result.doubts
    scales = np.linalg.svd(result.mapping.matrix[:3, :3], compute_uv=False)
    assert (np.ptp(scales) < 1e-6) == (model != "affine")
    assert (abs(scales.prod() - 1) < 1e-6) == (model in ("translation", "rigid"))


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_any_pose_of_part_of_a_scan(seed):
    random, whole = np.random.default_rng(seed), scan(STILL, "t2", tilt=(9, 9, 0))
    pose, first = rigid_motion(random.uniform(-180, 180, 3), random.uniform(-600, 600, 3)), random.integers(10, 25)
    part = Image(whole.values[first : first + 32], whole.grid.window((first, 0, 0), (32, *whole.grid.shape[1:])))
    result = register(scan(STILL, "t1"), placed(part, pose), "fusion")
    assert error_mm(result.to_moving, Head(pose)) < 1.0
    assert not result.doubts


def test_a_blurred_and_noisy_pet_is_aligned_with_mr(monkeypatch):
    monkeypatch.setitem(phantom.CONTRASTS, "pet", ((0, 1, 0, 1, 15, 4, 1, 2, 22), 0.0))
    uptake = scan(MOVED, "pet")
    counts = np.random.default_rng(0).poisson(uptake.values).astype(np.float32)
    result = register(scan(STILL, "t1"), changed(uptake, ndimage.gaussian_filter(counts, 1.2)), "fusion")
    assert error_mm(result.to_moving, MOVED) < 0.5
    assert not result.doubts


@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_serves_the_linear_stage(measure):
    result = register(
        scan(STILL, "t1"), scan(MOVED, "t1"), "fusion", {"linear.search": "local"}, measure=measure, initial=near(MOVED)
    )
    assert result.settings.linear.measure == measure
    assert error_mm(result.to_moving, MOVED) < 0.8


@pytest.mark.parametrize("option", ["fixed_mask", "moving_mask", "fixed_ignore", "moving_ignore"])
def test_a_mask_on_any_grid_decides_which_part_is_aligned(option):
    grid, other = scan(STILL, "t1").grid, Head(rigid_motion((0, 0, 0), (0, 7, 0)))
    is_left = grid.points()[..., 0] > 15
    torn = Image(np.where(is_left, other.scan("t1", grid).values, STILL.scan("t1", grid, 5).values), grid)
    coarse = STILL.grid((7.0, 5.0, 6.0), (0, 0, 40))
    inside = coarse.points()[..., 0] > 20
    mask = Image((inside if option.endswith("mask") else ~inside).astype(np.uint8), coarse)
    if option.endswith("ignore"):
        wide = coarse.padded(12)
        mask = Image((wide.points()[..., 0] <= 20).astype(np.uint8), wide)
    assert error_mm(register(scan(STILL, "t1"), torn, "fusion").to_moving, other) > 4
    assert error_mm(register(scan(STILL, "t1"), torn, "fusion", **{option: mask}).to_moving, other) < 0.7


def test_points_decide_between_poses_that_fit_alike():
    grid = STILL.grid((3.0,) * 3)
    shells = np.linalg.norm(grid.points() / (50, 70, 60), axis=-1)
    egg = Image(np.clip(np.sin(12 * shells), 0, 1) * (shells < 1.3), grid)
    pose = rigid_motion((0, 0, 180), (0, 0, 0))
    points = STILL.landmarks(3)[0]
    assert error_mm(register(egg, egg, "fusion").to_moving, STILL) < 0.3
    result = register(egg, egg, "fusion", fixed_points=points, moving_points=map_points(pose, points) + 0.5)
    assert error_mm(result.to_moving, Head(pose)) < 0.7
    with pytest.warns(mrfreg.DoubtfulResult, match="about as well"):
        register(egg, placed(egg, rigid_motion((70, 0, 0), (500, 0, 0))), "fusion")
