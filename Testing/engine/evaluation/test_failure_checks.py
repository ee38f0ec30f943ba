import numpy as np
import pytest

import mrfreg
from heads import MOVED, STILL, itk, part, placed, register, scan
from mrfreg.image.grid import Image
from mrfreg.io.itk_objects import to_itk_transform
from mrfreg.phantom import Head, rigid_motion
from mrfreg.transforms.transform import Transform


def test_a_head_against_another_body_is_doubtful():
    grid = STILL.grid((3.0, 3.0, 3.0)).padded(12)
    points, random = grid.points(), np.random.default_rng(0)
    values = 200.0 * (np.linalg.norm(points[..., :2] / (115, 90), axis=-1) < 1)
    for _ in range(25):
        values += random.uniform(-80, 300) * (
            np.linalg.norm((points - random.uniform(-70, 70, 3)) / random.uniform(10, 40, 3), axis=-1) < 1
        )
    with pytest.warns(mrfreg.DoubtfulResult):
        register(scan(STILL, "t1"), Image(values + random.normal(0, 8, grid.shape), grid), "fusion")


def test_scans_that_hardly_overlap_are_doubtful():
    whole = scan(STILL, "t1")
    with pytest.warns(mrfreg.DoubtfulResult, match="hardly overlap"):
        elsewhere = placed(part(scan(STILL, "t2"), 0, 0, 34), rigid_motion((0, 0, 0), (0, 0, 90)))
        register(part(whole, 0, 0, 34), elsewhere, "general", {"linear.model": "none"})


@pytest.mark.parametrize("preset", ["fusion", "general"])
def test_a_mirror_image_is_doubtful(preset):
    with pytest.warns(mrfreg.DoubtfulResult, match="mirror image"):
        register(scan(STILL, "t1"), placed(scan(MOVED, "t1"), np.diag([-1.0, 1, 1, 1])), preset)


@pytest.mark.parametrize("scales", [(1.3, 1.3, 1.3), (1, 1, 0.6)])
def test_a_wrong_voxel_size_is_doubtful(scales):
    with pytest.warns(mrfreg.DoubtfulResult, match="voxel sizes"):
        register(scan(STILL, "t1"), placed(scan(STILL, "t2"), np.diag([*scales, 1])), "fusion")


def test_another_person_is_doubtful_only_under_a_preset_for_one_patient():
    class Other(Head):
        def unmoved(self, points):
            return points + 5 * np.sin(points / 9 + (0.5, 2, 4))

    other = Other(np.eye(4)).scan("t1", STILL.grid((3.0, 3.0, 3.0)))
    with pytest.warns(mrfreg.DoubtfulResult, match="one patient"):
        register(scan(STILL, "t1"), other, "general", {"polish.voxel_mm": 3})
    assert not register(scan(STILL, "t1"), other, "between-subjects").doubts


def test_points_that_contradict_the_images_are_doubtful():
    fixed, moving = MOVED.landmarks(6)
    with pytest.warns(mrfreg.DoubtfulResult) as doubts:
        register(scan(STILL, "t1"), scan(MOVED, "t1"), "fusion", fixed_points=fixed, moving_points=moving[::-1])
    assert any("Steering pair" in str(doubt.message) for doubt in doubts)


def test_unrelated_scans_are_doubtful():
    grid = scan(MOVED, "t1").grid
    with pytest.warns(mrfreg.DoubtfulResult):
        assert register(scan(STILL, "ct"), Image(np.random.default_rng(0).random(grid.shape), grid)).doubts


def test_a_start_that_is_far_wrong_is_doubtful():
    upside_down = to_itk_transform(Transform(MOVED.pose @ rigid_motion((0, 180, 0), (0, 0, 0))))
    with pytest.warns(mrfreg.DoubtfulResult, match="fits better"):
        register(scan(STILL, "ct"), scan(MOVED, "t1"), "fusion", initial=upside_down)


@pytest.mark.parametrize(("off_mm", "is_doubted"), [(1, False), (7, True), (11, True)])
def test_a_near_miss_from_elsewhere_is_doubtful(off_mm, is_doubted):
    given = to_itk_transform(Transform(MOVED.pose @ rigid_motion((0, 0, 0), (off_mm, 0, 0))))
    assert bool(mrfreg.evaluate(itk(scan(STILL, "ct")), itk(scan(MOVED, "t1")), given).doubts) == is_doubted
