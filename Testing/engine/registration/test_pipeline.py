from unittest import mock

import numpy as np
import pytest

from heads import MOVED, QUICK, STILL, WARPED, error_mm, near, register, scan
from mrfreg.config import presets
from mrfreg.config.settings import MEASURES
from mrfreg.registration import pipeline
from mrfreg.registration.deformable import labelling, refinement
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.linear import alignment
from mrfreg.registration.stage_cache import StageCache


@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_serves_the_labelling_and_the_polish(measure):
    fixed, moving = scan(STILL, "t1"), scan(WARPED, "t1")
    common = {
        "linear.search": "local",
        "deformable.smoothness": 0.02,
        "polish.smoothness": 0.2,
        "caution": 0,
        "deformable.levels": 2,
        "deformable.reach_mm": 8,
        "deformable.steps": 2,
    }
    errors = [
        error_mm(
            register(fixed, moving, settings=common | more, measure=measure, initial=near(WARPED)).to_moving, WARPED
        )
        for more in ({"polish.levels": 0, "deformable.levels": 0}, {"polish.levels": 0}, {})
    ]
    assert errors[1] < 0.8 * errors[0]
    assert errors[2] < 1.5


def test_the_default_does_not_bend_what_is_aligned():
    assert error_mm(register(scan(STILL, "ct"), scan(MOVED, "t1")).to_moving, MOVED) < 1
    assert error_mm(register(scan(STILL, "t1"), scan(STILL, "t1")).to_moving, STILL) < 0.2


def test_no_result_folds_however_soft():
    soft = {"stiffness": 0.01, "caution": 0, "grid_spacing_mm": 6, "deformable.levels": 2}
    result = register(scan(STILL, "ct", (3.0, 3.0, 9.0)), scan(WARPED, "t2"), settings=soft)
    grid = scan(STILL, "ct", (3.0, 3.0, 9.0)).grid
    positions = grid.points() + result.mapping.displacement(grid)
    differences = np.stack([np.gradient(positions, axis=axis) for axis in range(3)], -1)
    assert (np.linalg.det(differences) / np.linalg.det(grid.matrix)).min() > 0
    assert 0 < result.figures["jacobian"]["min"] < 0.4
    assert result.figures["inverse_residual_mm"]["max"] < 0.01


@pytest.mark.parametrize("preset", ["general", "breathing"])
def test_the_result_is_the_same_on_any_number_of_threads(preset):
    one, many = (
        register(scan(STILL, "t1"), scan(WARPED, "t1"), preset, {"grid_spacing_mm": 8}, threads=n).mapping
        for n in (1, 5)
    )
    assert np.array_equal(one.matrix, many.matrix)
    assert np.array_equal(one.deformation.coefficients, many.deformation.coefficients)


def test_a_change_redoes_only_the_stages_that_depend_on_it(monkeypatch):
    inputs, settings, cache = (
        Inputs(scan(STILL, "ct"), scan(WARPED, "t1")),
        presets.resolve(changes=QUICK),
        StageCache(),
    )
    calls = {}
    for module, name in ((alignment, "align"), (labelling, "label_control_points"), (refinement, "refine")):
        calls[name] = mock.Mock(wraps=getattr(module, name))
        monkeypatch.setattr(module, name, calls[name])

    def redone(changes):
        for call in calls.values():
            call.reset_mock()
        outcome = pipeline.register(inputs, settings.changed(changes), cache=cache)
        return {name for name, call in calls.items() if call.called}, outcome.transform.deformation.coefficients

    assert redone({})[0] == set(calls)
    assert redone({"polish.iterations": 3})[0] == {"refine"}
    stages, warm = redone({"stiffness": 3})
    assert stages == {"label_control_points", "refine"}
    cold = pipeline.register(inputs, settings.changed({"stiffness": 3}))
    assert np.array_equal(warm, cold.transform.deformation.coefficients)
