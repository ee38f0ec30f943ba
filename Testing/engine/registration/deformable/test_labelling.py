import numpy as np
import pytest

import planes
from heads import STILL, WARPED, register, scan
from mrfreg import InputError
from mrfreg.config.label_levels import FLUID_REACH, label_levels
from mrfreg.config.settings import REGULARIZERS, SOLVERS, Settings
from mrfreg.mrf.quadratic import energy_of
from mrfreg.regularizers.labelling import regularizer_named
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.transform import Transform
from planes import GRID, error, plane, ripple

SPARSE = {
    "pattern": "star",
    "steps": 2,
    "reach_mm": 6,
    "smoothness": 0.1,
    "levels": 2,
    "cycles": 4,
    "first_grid_mm": 24,
    "measure": "sad",
}


def labelled(fixed, **changes):
    own = {f"deformable.{key}": value for key, value in (SPARSE | changes).items()}
    return planes.register(fixed, plane(seed=1), own)


@pytest.fixture(scope="module")
def rippled():
    assert error(Transform(), ripple) > 4.5
    return plane(to_unmoved=ripple)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("pattern", ["axes", "star", "dense"])
def test_every_solver_refines_every_label_pattern(rippled, pattern, solver):
    assert error(labelled(rippled, pattern=pattern, solver=solver), ripple) < 2


@pytest.mark.parametrize("regularizer", REGULARIZERS)
@pytest.mark.parametrize("more", [{}, {"penalty": "absolute"}, {"truncation": 0.3}, {"labels": "gradient"}])
def test_every_regulariser_recovers_a_warp(rippled, regularizer, more):
    assert error(labelled(rippled, regularizer=regularizer, **more), ripple) < 1.8


def test_adaptive_labels_refine_themselves(rippled):
    coarse = {"steps": 1, "reach_mm": 8, "refinement": 0.95, "levels": 1, "cycles": 6, "smoothness": 0.02}
    assert error(labelled(rippled, labels="adaptive", **coarse), ripple) < 0.5 * error(
        labelled(rippled, **coarse), ripple
    )


@pytest.mark.parametrize("name", REGULARIZERS)
def test_what_each_regulariser_leaves_free(name):
    index = np.moveaxis(np.indices((4, 5, 6)), 0, -1).astype(np.float32)

    def cost(field):
        return energy_of(np.zeros((120, 1)), regularizer_named(name).terms(field), np.zeros((1, 3)))(np.zeros(120, int))

    assert cost(0 * index + (1, 2, 3)) == 0
    assert (cost(index @ np.float32([[0, 1, 0], [-1, 0, 0], [0, 0, 0.5]])) > 0) == (name == "elastic")
    assert (cost(index**2) > 0) == (name != "fluid")


@pytest.mark.parametrize("by_points", [True, False])
def test_the_curvature_penalty_recovers_a_rotation_that_the_elastic_one_cannot(by_points):
    curved, elastic = (planes.linear_recovery(planes.turn, r, "quadratic", by_points) for r in ("curvature", "elastic"))
    assert curved < 2 < 5 < elastic


def test_truncation_lets_two_halves_slide():
    def slide(points):
        return points + np.sign(points[..., :1]) * (0, 6, 0)

    stiff = {
        "smoothness": 0.4,
        "first_grid_mm": 12,
        "pattern": "dense",
        "steps": 3,
        "reach_mm": 9,
        "cycles": 1,
        "levels": 1,
        "solver": "fastpd",  # so that the two runs differ in the penalty alone
    }
    errors = [error(labelled(plane(to_unmoved=slide), truncation=limit, **stiff), slide) for limit in (0.1, 0)]
    assert errors[0] < 0.6 * errors[1]


def test_bounded_updates_compose_without_folding():
    random, nodes = np.random.default_rng(0), control_grid(GRID, 24)
    total, points = BSpline.zero(control_grid(GRID, 4)), planes.HEAD
    updates = [
        BSpline(nodes, (24 * FLUID_REACH * random.uniform(-1, 1, (3, *nodes.shape))).astype("f4")) for _ in "1234"
    ]
    for update in updates:
        update.coefficients[0] = 0
        total = total.after(update)
    for update in reversed(updates):
        points = Transform(deformation=update).to_moving(points)
    assert error(Transform(deformation=total), lambda _: points) < 0.05
    assert total.determinants_at(planes.HEAD).min() > 0
    levels = label_levels(Settings().changed({"deformable.regularizer": "fluid", "deformable.reach_mm": 100}))
    assert levels[0].steps * levels[0].step_mm <= FLUID_REACH * 16


@pytest.mark.parametrize("more", [{"solver": "fastpd"}, {"solver": "trws"}, {"labels": "adaptive"}])
def test_a_solver_that_cannot_take_triples_says_so_before_any_work(more):
    updates, changes = [], {f"deformable.{key}": value for key, value in (more | {"regularizer": "triples"}).items()}
    with pytest.raises(InputError, match="pairwise"):
        register(scan(STILL, "t1"), scan(WARPED, "t1"), settings=changes, progress=updates.append)
    assert not updates
