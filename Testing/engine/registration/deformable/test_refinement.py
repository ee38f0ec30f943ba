from unittest import mock

import numpy as np
import pytest

import mrfreg
from heads import STILL, WARPED, error_mm, register, scan
from mrfreg.config import presets
from mrfreg.phantom import Head
from mrfreg.registration.deformable import refinement
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.preparation import prepare
from mrfreg.runtime.progress import Progress
from mrfreg.transforms.transform import Transform


@pytest.mark.parametrize("settings", [{"polish.iterations": 1}, {"polish.iterations": 6, "polish.step_voxels": 2}])
def test_a_polish_that_overshoots_does_no_harm(settings):
    scans = scan(STILL, "t1"), scan(WARPED, "t1")
    labelled, polished = (register(*scans, "general", changes) for changes in ({"polish.levels": 0}, settings))
    assert error_mm(polished.mapping.to_moving, WARPED) < 1.05 * error_mm(labelled.mapping.to_moving, WARPED)


def test_a_far_motion_is_followed_to_its_end():
    far = Head(np.eye(4), 9.0)
    pair = Pair(prepare(scan(STILL, "t1"), "fixed"), prepare(scan(far, "t1"), "moving"), np.eye(4))
    settings = presets.resolve("general", {"polish.voxel_mm": 3, "polish.iterations": 10, "polish.correlation": 1})
    splines = (refinement.refine(pair, None, settings, Progress(), is_far=is_far) for is_far in (False, True))
    usual, longer = (error_mm(Transform(deformation=spline).to_moving, far) for spline in splines)
    assert longer < min(0.7 * usual, 0.55)


@pytest.mark.parametrize("step_voxels", [3, 4])
def test_a_stop_keeps_the_best_polishing_step_and_not_the_latest(step_voxels, monkeypatch):
    monkeypatch.setattr(refinement, "refine", refining := mock.Mock(wraps=refinement.refine))
    scans, seen = (scan(STILL, "ct"), scan(WARPED, "t1")), []
    points = np.random.default_rng(0).uniform(-30, 30, (50, 3))

    def follow(update):
        if refining.called and update.energy is not None:
            seen.append((update.energy, update.transform.to_moving(points)))
            if len(seen) == 12:
                raise mrfreg.Stopped

    settings = {"polish.iterations": 30, "polish.step_voxels": step_voxels}
    with pytest.warns(mrfreg.DoubtfulResult, match="stopped early"):
        kept = register(*scans, "general", settings, progress=follow).mapping
    energies = [energy for energy, _ in seen]
    assert energies == sorted(energies, reverse=True)
    assert len(set(energies)) < 12
    np.testing.assert_allclose(kept.to_moving(points), seen[np.argmin(energies)][1], atol=1e-3)
