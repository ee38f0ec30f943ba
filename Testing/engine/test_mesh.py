"""The mesh model, optical flow and radiographs."""

import itertools
import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image as Picture

import bodies
import heads
import mrfreg
import planes
from commands import mrfreg as command
from mrfreg.geometry.grid import Grid
from mrfreg.geometry.mesh import Mesh
from mrfreg.geometry.preparation import prepare
from mrfreg.models.mesh import LEAST_VOLUME, Bent, MeshProblem
from mrfreg.models.pair import Pair
from mrfreg.regularizers import simplices
from mrfreg.settings import Settings

SHAPES = [(1, 30, 41), (14, 17, 22), (25, 1, 31)]


def random_mesh(shape, layered=False):
    grid = Grid(shape, heads.MOVED.pose @ np.diag([2.0, 1.0, 1.5, 1.0]))
    layers = (bodies.texture(shape, 0, [4]) > 0) * layered
    return Mesh.over(grid, 8, layers, bodies.texture(shape, 1).astype(np.float32)), layers


@pytest.mark.parametrize("shape", SHAPES)
def test_an_adapted_mesh_carries_each_layers_affine_motion_exactly(shape):
    mesh, layers = random_mesh(shape, layered=True)
    wide = mesh.grid.wide
    motions = np.random.default_rng(0).normal(0, 0.1, (2, wide.sum(), wide.sum()))
    shifts = np.einsum("nj,njk->nk", mesh.vertices, motions[mesh.layers])
    places = (np.moveaxis(np.indices(shape), 0, -1) * mesh.grid.spacing_mm)[..., wide]
    expected = np.einsum("...j,...jk->k...", places, motions[layers.astype(int)])
    assert np.allclose(mesh.spread(shifts[mesh.simplices])[wide], expected, atol=1e-4)
    grown = np.roll(layers, 9, 2)
    expected = np.einsum("...j,...jk->k...", places, motions[grown.astype(int)])
    assert np.allclose(mesh.on(mesh.grid, grown).spread(shifts[mesh.simplices])[wide], expected, atol=1e-3)
    assert all(len(np.intersect1d(*two)) == 0 for two in itertools.combinations(mesh.simplices.T, 2))


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_each_penalty_leaves_just_its_own_motions_free(shape):
    mesh, _ = random_mesh(shape)
    count = mesh.vertices.shape[1]
    turn, shear = np.eye(count), np.eye(count) + np.eye(count, k=1) * 0.3
    turn[:2, :2] = [[0.8, -0.6], [0.6, 0.8]]

    def cost(penalty, moved):
        nodes, costs = penalty(mesh)
        return costs((moved - mesh.vertices).astype(np.float32)[nodes]).mean()

    assert (
        cost(simplices.angles, 1.3 * mesh.vertices @ turn + 5)
        < 1e-3
        < 0.1
        < cost(simplices.angles, mesh.vertices @ shear)
    )
    assert (
        cost(simplices.affine, mesh.vertices @ shear)
        < 1e-3
        < 0.1
        < cost(simplices.affine, mesh.vertices + np.sin(mesh.vertices))
    )


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_any_tangle_ends_as_a_field_without_folds(shape):
    mesh, _ = random_mesh(shape)
    bent = Bent(mesh, np.random.default_rng(0).normal(0, 5, mesh.vertices.shape)).untangled()
    assert mesh.volume_ratios(bent.shifts[mesh.simplices]).min() >= LEAST_VOLUME
    field, points = bent.field(mesh.grid, None), mesh.grid.points().reshape(-1, 3)[::7]
    assert field.determinants.min() > 0
    assert np.quantile(field.undo(points + field.at(points) @ mesh.grid.axes.T)[1], 0.99) < 0.01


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


def test_flow_files_follow_middlebury_and_layers_sharpen_the_boundary(tmp_path):
    *frames, truth = bodies.disc_on_wall()
    for number, frame in enumerate(frames):
        Picture.fromarray(frame).save(tmp_path / f"{number}.png", dpi=(300, 300))
    assert command("flow", "0.png", "1.png", "-o", "flow.flo", cwd=tmp_path).returncode == 0
    assert np.fromfile(tmp_path / "flow.flo", "<f4,<i4,<i4", 1).tolist() == [(202021.25, 160, 120)]
    found = {"layers": np.fromfile(tmp_path / "flow.flo", "<f4", offset=12).reshape(truth.shape)}
    found |= {name: mrfreg.flow(*frames, method=name).vectors for name in ("first-order", "regular")}
    errors = {name: np.linalg.norm(flow - truth, axis=-1).mean() for name, flow in found.items()}
    assert errors["layers"] < 0.7 * errors["regular"]
    assert max(errors.values()) < 0.4
    red, green, blue = Picture.open(tmp_path / "flow.png").getpixel((80, 60))
    assert red > blue > green  # to the right and up
    assert command("flow", "0.png", "0.png", "-o", "1.flo", cwd=tmp_path).returncode == 2


def test_frames_of_different_scenes_are_doubted_and_of_different_sizes_refused():
    first, other = bodies.disc_on_wall()[0], 128 + 30 * bodies.texture((120, 160), 7)
    with pytest.warns(mrfreg.DoubtfulResult):
        mrfreg.flow(first, other, method="first-order")
    with pytest.raises(mrfreg.InputError, match="differ in size"):
        mrfreg.flow(first, first[1:])


@pytest.fixture(scope="module")
def shots():
    ct, geometry = (
        heads.itk(heads.scan(heads.STILL, "ct")),
        [bodies.geometry(np.zeros(3), turn, 128) for turn in (0, 80)],
    )
    return ct, [bodies.radiograph(ct, view, 128, step_mm=1.5) for view in geometry], geometry


def test_two_radiographs_place_the_ct(shots, tmp_path):
    ct, pictures, geometry = shots
    displayed = sitk.Cast(2000 * (11 - sitk.Log(sitk.Cast(pictures[1], sitk.sitkFloat32))), sitk.sitkUInt16)
    for name, image in (("ct.nrrd", ct), ("a.png", pictures[0]), ("b.png", displayed)):
        sitk.WriteImage(image, tmp_path / name)
    (tmp_path / "views.json").write_text(json.dumps(geometry))
    sitk.WriteTransform(bodies.rough_start((0, 0, 0), 1), tmp_path / "start.h5")
    words = "ct.nrrd", "a.png", "b.png", "--geometry", "views.json", "--initial", "start.h5", "-o", "out"
    done = command("radiographs", *words, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert heads.error_mm(heads.through(sitk.ReadTransform(tmp_path / "out/transform.h5")), heads.STILL) < 1
    assert (tmp_path / "out/view2.png").is_file()


def test_one_view_or_a_wrong_geometry_is_doubted(shots):
    ct, pictures, geometry = shots
    with pytest.warns(mrfreg.DoubtfulResult, match="along the beam"):
        mrfreg.register_radiographs(ct, pictures[:1], geometry[:1])
    with pytest.warns(mrfreg.DoubtfulResult, match="does not reproduce"):
        mrfreg.register_radiographs(ct, [pictures[0], pictures[1][:, ::-1]], geometry)
    with pytest.raises(mrfreg.InputError, match="between each source"):
        mrfreg.register_radiographs(ct, pictures, geometry, initial=sitk.TranslationTransform(3, (0, 0, 900)))
    with pytest.raises(mrfreg.InputError, match="three numbers"):
        mrfreg.register_radiographs(ct, pictures[:1], [{"source": [0, 0, 0]}])
