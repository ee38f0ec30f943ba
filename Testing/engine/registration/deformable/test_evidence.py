"""The deformation is in proportion to the evidence, and changed tissue is not motion."""

import json
from functools import cache

import numpy as np
import pytest

import mrfreg
from heads import MOVED, STILL, TOLERANCE_MM, WARPED, changed, error_mm, itk, register, scan
from mrfreg.evaluation.regions import find_regions
from mrfreg.phantom import CONTRASTS, Head
from mrfreg.registration.preparation import prepare
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.transform import Transform

SITE = np.array([-26.0, 28.0, 22.0])
FINE = (2.0, 2.0, 2.0)


def ball(image, radius_mm):
    return np.linalg.norm(image.grid.points() - SITE, axis=-1) < radius_mm


def with_lesion(radius_mm, value, seed):
    image = scan(STILL, "t1", FINE)
    values = np.where(ball(image, radius_mm), value, image.values)
    return changed(image, values + np.random.default_rng(seed).normal(0, 6, values.shape))


@cache
def grown_lesion():
    return mrfreg.register(itk(with_lesion(8, 900, 1)), itk(with_lesion(13, 900, 2)))


def left_of_lesion(result):
    fixed, moving = result.images
    return (result.volume("warped").values > 800)[ball(fixed, 20)].sum() / ball(moving, 13).sum()


def test_a_lesion_that_grew_keeps_its_size():
    assert left_of_lesion(grown_lesion()) == pytest.approx(1, abs=0.1)


def test_the_report_points_at_the_lesion_and_does_not_doubt_the_result(tmp_path):
    grown_lesion().save(tmp_path, ["report"])
    report = json.loads((tmp_path / "report.json").read_text())
    (worst,) = report["regions"]
    assert worst["kind"] == "changed"
    assert np.linalg.norm(worst["centre_lps_mm"] - SITE) < 4
    assert not report["doubts"]


def test_an_ignored_region_keeps_its_size_with_no_margin():
    before, after = with_lesion(8, 900, 1), with_lesion(13, 900, 2)
    outline = itk(changed(after, ball(after, 13).astype(np.uint8)))
    result = mrfreg.register(itk(before), itk(after), "breathing", moving_ignore=outline)
    assert left_of_lesion(result) == pytest.approx(1, abs=0.1)


def test_a_cavity_in_one_scan_bends_nothing():
    fixed = with_lesion(0, 0, 1)
    result, around = mrfreg.register(itk(fixed), itk(with_lesion(14, 20, 2))), fixed.grid.points()[ball(fixed, 26)]
    assert np.linalg.norm(result.to_moving(around) - around, axis=1).max() < 1


def test_a_rigid_head_stays_rigid_and_has_no_place_to_distrust():
    result = register(scan(STILL, "ct"), scan(MOVED, "t1"))
    assert result.figures["deformation_mm"]["max"] < 1
    assert not result.figures["regions"]


def test_two_contrasts_that_share_only_their_outlines_are_not_bent_into_each_other(monkeypatch):
    monkeypatch.setitem(CONTRASTS, "pd", ((0, 620, 50, 420, 620, 560, 500, 500, 700), 8.0))
    result = register(scan(STILL, "t1", FINE), scan(WARPED, "pd", FINE), settings={"polish.voxel_mm": 2})
    assert error_mm(result.to_moving, WARPED) < 0.55


def test_the_reach_grows_for_a_deep_breath_and_the_record_says_so():
    class Breathing(Head):
        def unmoved(self, points):
            return points + 30 * np.exp(-((points[..., :2] / 60) ** 2).sum(-1))[..., None] * (0, 0, 1)

    head = Breathing(np.eye(4))
    moving = head.scan("t1", head.grid((3.0, 3.0, 3.0)).padded(10))
    result = register(scan(STILL, "t1"), moving, "general", {"linear.model": "none", "subjects": "different"})
    assert error_mm(result.to_moving, head) < 2.5
    assert (result.settings.deformable.cycles, result.figures["used"]["deformable.cycles"] > 1) == (1, True)


def test_an_organ_that_slid_beyond_the_reach_is_followed():
    class Slid(Head):
        def unmoved(self, points):
            return points + 18 * (np.linalg.norm(points[..., :2] / (52, 66), axis=-1) < 1)[..., None] * (0, 0, 1)

    head = Slid(np.eye(4))
    moving = head.scan("t1", head.grid((3.0, 3.0, 3.0)).padded(14))
    result = register(scan(STILL, "t1"), moving, "general", {"linear.model": "none"})
    assert error_mm(result.to_moving, head) < 2


@pytest.mark.parametrize("contrast", ["ct", "t1"])
def test_a_slight_change_of_stiffness_moves_the_result_slightly(contrast):
    scans, points = (scan(STILL, contrast), scan(WARPED, "t1")), STILL.landmarks()[0]
    first, second = (
        mrfreg.register(*map(itk, scans), settings={"stiffness": one}).to_moving(points) for one in (1, 1.001)
    )
    assert np.linalg.norm(first - second, axis=1).mean() < 0.1


def test_a_transform_that_is_wrong_in_one_place_is_distrusted_there():
    fixed, moving = with_lesion(0, 0, 1), with_lesion(0, 0, 2)
    grid = fixed.grid.respaced(6.0)
    bump = np.exp(-((np.linalg.norm(grid.points() - SITE, axis=-1, keepdims=True) / 24) ** 4)) * (9, 0, 0)
    scans = prepare(fixed, "fixed"), prepare(moving, "moving")
    regions = find_regions(*scans, Transform(deformation=BSpline.through(grid, bump)))
    assert np.linalg.norm(regions[0]["centre_lps_mm"] - SITE) < 25
    assert not find_regions(*scans, Transform())


@pytest.mark.parametrize(("contrast", "most_mm"), [("t1", TOLERANCE_MM), ("ct", 3.0)])
def test_two_subjects_are_matched_in_one_contrast_or_two(contrast, most_mm):
    """The linear stage leaves 4 mm."""
    result = register(scan(STILL, contrast), scan(WARPED, "t1"), "between-subjects")
    assert error_mm(result.to_moving, WARPED) < most_mm


def test_anatomies_that_hardly_differ_are_bent_more_stiffly():
    close, unlike = (
        register(scan(STILL, "t1"), scan(Head(MOVED.pose, warp_mm), "t1"), "between-subjects").figures
        for warp_mm in (0.5, 12.0)
    )
    assert close["used"]["stiffness"] == 4
    assert unlike["used"].get("stiffness", 1) < 2
