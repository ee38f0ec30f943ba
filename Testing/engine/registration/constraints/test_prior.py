"""Learning a deformation prior, storing it, and registering with it."""

import numpy as np
import pytest

import heads
import mrfreg
import planes
from mrfreg.io.itk_objects import to_itk_transform
from mrfreg.io.priors import read_prior, write_prior
from mrfreg.phantom import rigid_motion
from mrfreg.registration.constraints import prior_learning
from mrfreg.registration.preparation import prepare
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.transform import Transform
from planes import GRID, PRIOR_SETTINGS, beat, error, plane, target


def example(to_moving, grid=GRID):
    nodes = control_grid(grid, 12)
    return Transform(deformation=BSpline.through(nodes, to_moving(nodes.points()) - nodes.points()).faded())


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    examples = [to_itk_transform(example(beat(seed))) for seed in range(100, 118)]
    return mrfreg.learn_prior(heads.itk(plane(seed=1)), examples, tmp_path_factory.mktemp("prior") / "beat.npz")


def test_a_prior_halves_the_error_on_a_noisy_and_partly_hidden_target(file):
    fixed, errors = plane(seed=1), []
    for seed in range(3):
        moving = target(beat(seed), noise=0.5, hidden=0.3, seed=seed)
        guided = heads.register(fixed, moving, settings=planes.LABELLING | PRIOR_SETTINGS, prior=file)
        plain = planes.register(fixed, moving, PRIOR_SETTINGS | {"stiffness": 3})
        errors.append([error(found, beat(seed)) for found in (guided.mapping, plain)])
    assert np.divide(*np.mean(errors, 0)) < 0.5
    assert guided.figures["guided_by"] == ["a learned prior"]
    assert guided.settings.polish.levels == 0


def test_two_kinds_of_motion_give_two_gaussians_and_halves_that_slide_are_not_joined():
    def sliding(amount):
        return lambda points: points + np.tanh(points[..., :1]) * (0, amount, 0)

    amounts = np.tile((-6.0, 6.0), 10) + np.random.default_rng(0).normal(0, 0.3, 20)
    prior = prior_learning.learn(prepare(plane(), "fixed"), [example(sliding(amount)) for amount in amounts])
    across = prior.nodes.points().reshape(-1, 3)[:, 0]
    clear = np.abs(across) > 20
    assert np.mean((prior.shares[clear] > 0.1).sum(1) == 2) > 0.9
    assert (prior.clusters[prior.edges[:, 0]] == prior.clusters[prior.edges[:, 1]]).all()
    assert (across[prior.edges[clear[prior.edges].all(1)]].prod(1) > 0).all()


def test_a_prior_guides_a_volume(tmp_path):
    fixed, pose = heads.scan(heads.STILL, "t1", (5.0, 5.0, 5.0)), np.eye(4)
    examples = [to_itk_transform(example(heads.Head(pose, mm).unmoved, fixed.grid)) for mm in (-1, -2, -4, -5, -6)]
    prior = mrfreg.learn_prior(heads.itk(fixed), examples, tmp_path / "head", grid_spacing_mm=24)
    head, quick = heads.Head(pose, 3.0), {"linear.model": "none", "deformable.steps": 2, "deformable.reach_mm": 16}
    result = heads.register(fixed, heads.scan(head, "t2", (5.0, 5.0, 5.0)), settings=quick, prior=prior)
    assert heads.error_mm(result.to_moving, head) < 1


def test_the_file_holds_plain_arrays_and_comes_back_whole(file, tmp_path):
    write_prior(read_prior(file), tmp_path / "again.npz")
    with np.load(file, allow_pickle=False) as first, np.load(tmp_path / "again.npz", allow_pickle=False) as second:
        assert first["format_version"] == 1
        assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda a: a | {"format_version": 2}, "newer release"),
        (lambda a: a | {"edges": a["edges"] + 10**6}, "damaged"),
        (lambda a: a | {"means": a["means"][1:]}, "damaged"),
        (lambda a: a | {"variances": np.array([print], object)}, "damaged"),
        (lambda a: {"other": a["means"]}, "not a file from"),
    ],
)
def test_a_spoilt_file_is_refused(file, tmp_path, change, cause):
    np.savez(tmp_path / "spoilt.npz", **change(dict(np.load(file))))
    (tmp_path / "cut.npz").write_bytes(file.read_bytes()[:-100])
    for name, words in (("spoilt.npz", cause), ("cut.npz", "damaged")):
        with pytest.raises(mrfreg.InputError, match=words):
            read_prior(tmp_path / name)


def test_a_prior_is_refused_where_it_does_not_apply(file, tmp_path):
    with pytest.raises(mrfreg.InputError, match="another field of view"):
        heads.register(heads.placed(plane(), rigid_motion((0, 0, 0), (30, 0, 0))), plane(), prior=file)
    with pytest.raises(mrfreg.InputError, match="B-spline"):
        heads.register(plane(), plane(), "fusion", prior=file)
    for examples, cause in (([example(beat(0))] * 2, "from 3"), ([Transform()] * 3, "linear")):
        with pytest.raises(mrfreg.InputError, match=cause):
            mrfreg.learn_prior(heads.itk(plane()), list(map(to_itk_transform, examples)), tmp_path / "none.npz")
    assert not list(tmp_path.iterdir())
