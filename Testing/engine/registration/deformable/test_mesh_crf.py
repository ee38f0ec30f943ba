import json

import numpy as np
import pytest
import SimpleITK as sitk

import bodies
import heads
import mrfreg
import planes
from commands import mrfreg as command
from mrfreg.config.settings import Settings
from mrfreg.registration.deformable.mesh_crf import MeshProblem
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.preparation import prepare


def test_the_energy_of_any_labelling_is_the_true_objective_of_its_result():
    pair = Pair(prepare(planes.plane(), "fixed"), prepare(planes.plane(to_unmoved=planes.ripple), "moving"), np.eye(4))
    settings = Settings().changed({"polish.measure": "ssd"})
    problem = MeshProblem(pair, planes.GRID, 1.0, 12.0, None, lambda layer, points: 0 * points, settings)
    step = problem.step(problem.start, 2.0)
    labels = np.random.default_rng(0).integers(0, step.energy.unary.shape[1], len(problem.start))
    assert step.energy(labels) == pytest.approx(step.objective(next(iter(step.outcomes(labels)))), rel=1e-5)


@pytest.mark.parametrize(("regularizer", "shape"), [("angles", "regular"), ("affine", "adapted")])
def test_the_mesh_alone_recovers_a_warp(regularizer, shape):
    changes = {"model": "mesh", "deformable.levels": 0, "mesh.levels": 3, "mesh.cycles": 6, "polish.measure": "lcc"}
    changes |= {"mesh.regularizer": regularizer, "mesh.shape": shape, "mesh.spacing_mm": 12, "polish.voxel_mm": 1.5}
    changes |= {"polish.noise": 0.03}
    found = planes.register(planes.plane(to_unmoved=planes.ripple, seed=1), planes.plane(), changes)
    assert planes.error(found, planes.ripple) < 1.5


def test_layers_slide_and_the_file_is_an_ordinary_field(tmp_path):
    *images, shifts, apart_mm = bodies.sliding((40, 32, 32))
    for name, image in zip(("fixed", "moving", "rod"), images, strict=True):
        sitk.WriteImage(image, tmp_path / f"{name}.nrrd")
    words = "--preset", "breathing", "--set", "linear.model=none", "--model", "mesh", "--layers", "rod.nrrd"
    assert command("register", "fixed.nrrd", "moving.nrrd", "-o", "out", *words, cwd=tmp_path).returncode == 0
    layered = mrfreg.evaluate(*images[:2], tmp_path / "out/transform.h5")
    smooth = mrfreg.register(*images[:2], "breathing", settings={"linear.model": "none"})
    errors = [bodies.error_near_interface(result, shifts, apart_mm) for result in (layered, smooth)]
    assert errors[0] < min(errors[1] / 2, 0.5)
    jacobian = json.loads((tmp_path / "out/report.json").read_text())["figures"]["jacobian"]
    assert (jacobian["folded_voxels"], jacobian["within_layers"]) == (0, True)
    points = np.random.default_rng(0).uniform(12, 50, (300, 3))
    moved = heads.through(sitk.ReadTransform(tmp_path / "out/transform.h5"))(points)
    assert np.allclose(layered.to_moving(points), moved, atol=1e-3)
    assert np.quantile(np.linalg.norm(layered.to_fixed(moved) - points, axis=1), 0.97) < 0.1


def test_what_a_model_cannot_honour_is_refused():
    fixed, moving, rod = bodies.sliding((24, 24, 24))[:3]
    for options, words in (
        ({"layers": rod}, "cannot slide"),
        ({"model": "mesh", "rigid": rod}, "takes no"),
        ({"model": "mesh", "measure": "mi"}, "use pmi"),
        ({"model": "mesh", "layers": fixed}, "must be a label map"),
    ):
        with pytest.raises(mrfreg.InputError, match=words):
            mrfreg.register(fixed, moving, **options)
