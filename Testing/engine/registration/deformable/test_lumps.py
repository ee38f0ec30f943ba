"""A lesion that is faint, or lies amid motion, leaves too little mismatch to be found by that."""

import numpy as np
import pytest

import mrfreg
from heads import STILL, WARPED, changed, itk, scan
from mrfreg.evaluation.regions import find_regions
from mrfreg.registration.deformable import lumps
from mrfreg.registration.deformable.pair import Pair

SITE = np.array([-24.0, 26.0, 14.0])
AROUND = SITE + np.random.default_rng(0).uniform(-22, 22, (40_000, 3))


def is_lesion(points, radius_mm):
    return np.linalg.norm((points - SITE) / (1.15, 1, 0.87), axis=-1) < radius_mm


def with_lesion(head, radius_mm):
    """On CT, it is 120 HU brighter than the brain."""
    image = scan(head, "ct", (2.0, 2.0, 2.0))
    return itk(changed(image, image.values + 120 * is_lesion(head.unmoved(image.grid.points()), radius_mm)))


def left_of_lesion(result, radius_mm):
    return is_lesion(WARPED.unmoved(result.to_moving(AROUND)), radius_mm).sum() / is_lesion(AROUND, radius_mm).sum()


@pytest.mark.parametrize(("before_mm", "after_mm"), [(8, 12), (12, 8), (12, 17)])
def test_a_faint_lesion_keeps_its_new_size_while_the_head_bends(before_mm, after_mm):
    result = mrfreg.register(with_lesion(STILL, before_mm), with_lesion(WARPED, after_mm))
    assert left_of_lesion(result, after_mm) == pytest.approx(1, abs=0.15)
    assert not result.doubts
    worst = result.figures["regions"][0]
    assert worst["kind"] == "changed"
    assert np.linalg.norm(worst["centre_lps_mm"] - SITE) < 5


def with_ragged_lesion(head, radius_mm, has_rim):
    """Lobed and mottled, so that no ray finds a round and even lump."""
    image = scan(head, "ct", (2.0, 2.0, 2.0))
    local = (head.unmoved(image.grid.points()) - SITE) / radius_mm
    x, y, z = np.moveaxis(local, -1, 0)
    depth = 1 + 0.25 * np.sin(3 * x + 1) * np.cos(3 * y) - np.linalg.norm(local / (1.4, 1, 0.75), axis=-1)
    contrast = np.where(depth < 0.35, 1, 0.2) if has_rim else 1 + 0.5 * np.sin(5 * x + 4 * z) * np.sin(5 * y)
    return itk(changed(image, image.values + 120 * contrast * (depth > 0)))


@pytest.mark.parametrize("has_rim", [False, True])
@pytest.mark.parametrize(("before_mm", "after_mm"), [(9, 13), (13, 9)])
def test_a_ragged_lesion_keeps_its_new_size_if_nothing_else_changes_its_volume(before_mm, after_mm, has_rim):
    fixed, moving = with_ragged_lesion(STILL, before_mm, has_rim), with_ragged_lesion(WARPED, after_mm, has_rim)
    assert left_of_lesion(mrfreg.register(fixed, moving), after_mm) == pytest.approx(1, abs=0.2)


def test_a_lesion_that_was_squeezed_is_the_first_place_to_distrust(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(lumps, "resized_lumps", lambda *_: None)
        result = mrfreg.register(with_lesion(STILL, 8), with_lesion(WARPED, 12))
    assert left_of_lesion(result, 12) < 0.7
    worst = find_regions(*result.scans, result.mapping)[0]
    assert worst["kind"] == "volume"
    assert np.linalg.norm(worst["centre_lps_mm"] - SITE) < 5


def test_an_organ_that_fills_is_followed():
    result = mrfreg.register(with_lesion(STILL, 24), with_lesion(WARPED, 31))
    around = SITE + 2 * (AROUND - SITE)
    before, after = is_lesion(around, 24), is_lesion(WARPED.unmoved(result.to_moving(around)), 31)
    assert 2 * (before & after).sum() / (before.sum() + after.sum()) > 0.8  # 0.63 if it is held


def test_a_lesion_of_unchanged_size_is_not_held():
    result = mrfreg.register(with_lesion(STILL, 10), with_lesion(WARPED, 10))
    assert lumps.resized_lumps(Pair(*result.scans, result.mapping.matrix), result.mapping.deformation, 2.0) is None
    assert not result.figures["regions"]
