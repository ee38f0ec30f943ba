"""Registration through the Python interface, against known motion."""

import numpy as np
import pytest

import heads
import mrfreg
from heads import MOVED, QUICK, STILL, WARPED, error_mm, itk, placed, register, scan
from mrfreg import presets
from mrfreg.applications import phantom
from mrfreg.applications.inputs import Inputs
from mrfreg.applications.phantom import Head, rigid_motion
from mrfreg.applications.register import Registration
from mrfreg.geometry.grid import Grid, Image, map_points
from mrfreg.geometry.transform import Transform
from mrfreg.io.itk import to_itk_transform
from mrfreg.settings import MEASURES


def near(head):
    return to_itk_transform(Transform(head.pose @ rigid_motion((2, -2, 1), (2, 1, -2))))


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


@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_serves_the_linear_stage(measure):
    result = register(
        scan(STILL, "t1"), scan(MOVED, "t1"), "fusion", {"linear.search": "local"}, measure=measure, initial=near(MOVED)
    )
    assert result.settings.linear.measure == measure
    assert error_mm(result.to_moving, MOVED) < 0.8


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


@pytest.mark.parametrize("preset", sorted(set(presets.NAMES) - {"stitching"}))
def test_every_preset_aligns_the_phantom_without_folding(preset):
    head = MOVED if preset == "fusion" else WARPED
    coarse = {"polish.voxel_mm": 3, "grid_spacing_mm": 9}
    result = register(scan(STILL, "t1"), scan(head, "t1"), preset, coarse)
    assert error_mm(result.to_moving, head) < 2.0
    assert result.mapping.jacobian(scan(STILL, "t1").grid).min() > 0
    assert not result.doubts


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
    assert np.array_equal(one.spline.coefficients, many.spline.coefficients)


def test_two_dimensional_images_give_a_two_dimensional_transform():
    def picture(head, contrast):
        grid = Grid((1, 240, 220), np.array([[0, 0, 1, -110], [0, 1, 0, -120], [1, 0, 0, 0], [0, 0, 0, 1.0]]))
        return Image(head.scan(contrast, grid.window((20, 0, 0), grid.shape)).values, grid, 2)

    turned = Head(rigid_motion((0, 0, 130), (8, -5, 0)))
    result = mrfreg.register(itk(picture(STILL, "t1")), itk(picture(turned, "t2")))
    points = STILL.landmarks()[0] * (1, 1, 0)
    assert result.transform.GetDimension() == result.image("warped").GetDimension() == 2
    assert (
        np.linalg.norm(
            heads.through(result.transform)(points[:, :2]) - map_points(turned.pose, points)[:, :2], axis=1
        ).mean()
        < 0.5
    )
    assert result.image("displacement").GetNumberOfComponentsPerPixel() == 2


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


def test_unrelated_scans_are_doubtful():
    grid = scan(MOVED, "t1").grid
    with pytest.warns(mrfreg.DoubtfulResult):
        assert register(scan(STILL, "ct"), Image(np.random.default_rng(0).random(grid.shape), grid)).doubts


def test_a_start_that_is_far_wrong_is_doubtful():
    upside_down = to_itk_transform(Transform(MOVED.pose @ rigid_motion((0, 180, 0), (0, 0, 0))))
    with pytest.warns(mrfreg.DoubtfulResult, match="fits better"):
        register(scan(STILL, "ct"), scan(MOVED, "t1"), "fusion", initial=upside_down)


def test_a_change_redoes_only_the_stages_that_depend_on_it():
    inputs, settings, registration = (
        Inputs(scan(STILL, "ct"), scan(WARPED, "t1")),
        presets.resolve(changes=QUICK),
        Registration(),
    )

    def stages(changes):
        seen = set()
        outcome = registration.run(
            inputs, settings.changed(changes), lambda update: update.energy and seen.add(update.stage[:6])
        )
        return seen, outcome.transform.spline.coefficients

    assert stages({})[0] == {"Linear", "Labell", "Polish"}
    assert stages({"polish.iterations": 3})[0] == {"Polish"}
    seen, warm = stages({"stiffness": 3})
    assert seen == {"Labell", "Polish"}
    assert np.array_equal(
        warm, Registration().run(inputs, settings.changed({"stiffness": 3})).transform.spline.coefficients
    )


def test_progress_only_moves_forward_and_can_cancel():
    fractions = []
    register(scan(STILL, "ct"), scan(WARPED, "t1"), progress=lambda update: fractions.append(update.fraction))
    assert np.diff(fractions).min() > -1e-9
    assert 0.9 < fractions[-1] <= 1

    def cancel(update):
        raise mrfreg.Cancelled

    with pytest.raises(mrfreg.Cancelled):
        register(scan(STILL, "ct"), scan(WARPED, "t1"), progress=cancel)


def test_figures_match_known_geometry():
    grid, shift = STILL.grid((1.5,) * 3), rigid_motion((0, 0, 0), (3, 0, 0))
    ball = Image((np.linalg.norm(grid.points(), axis=-1) < 20).astype(np.uint8) * 7, grid)
    points = STILL.landmarks(5)[0]
    figures = mrfreg.evaluate(
        itk(scan(STILL, "t1")),
        itk(scan(STILL, "t1")),
        to_itk_transform(Transform(shift)),
        fixed_points=points,
        moving_points=points,
        fixed_labels=itk(ball),
        moving_labels=itk(ball),
        reverse=to_itk_transform(Transform()),
    ).figures
    assert figures["landmarks_mm"]["mean"] == pytest.approx(3)
    assert figures["inverse_consistency_mm"]["max"] == pytest.approx(3)
    (row,) = figures["structures"]
    assert row["name"] == "Label 7"
    assert row["dice"] == pytest.approx(1 - 0.75 * 3 / 20 + (3 / 20) ** 3 / 16, abs=0.005)
    assert row["mean_surface_mm"] == pytest.approx(1.5, abs=0.3)
    assert row["fixed_ml"] == pytest.approx(4 / 3 * np.pi * 8, rel=0.01)
    read_out = mrfreg.evaluate(
        itk(scan(STILL, "t1")), itk(scan(MOVED, "t1")), to_itk_transform(Transform(MOVED.pose))
    ).figures["linear"]
    assert read_out["rotation_lps_degrees"] == pytest.approx([9, -6, 14])


def test_output_grids_keep_detail_and_anatomy():
    thick, thin = scan(STILL, "t1", (3.0, 3.0, 9.0), (0, 0, 0.1)), scan(STILL, "ct", tilt=(0, 0, 0.1))
    slab = itk(Image(thick.values[8:14], thick.grid.window((8, 0, 0), (6, *thick.grid.shape[1:]))))
    identity = to_itk_transform(Transform())
    same, fine, whole = (mrfreg.apply(identity, itk(thin), slab, grid=kind) for kind in ("reference", "fine", "whole"))
    assert [image.GetSpacing()[2] for image in (same, fine, whole)] == pytest.approx([9, 3, 3])
    assert [image.GetSize()[2] for image in (same, fine, whole)] == [6, 16, thin.grid.shape[0]]


def test_a_label_map_is_recognised_and_never_blended():
    labels = STILL.tissues(scan(STILL, "ct").grid)
    tens = itk(Image(labels.values * np.uint8(10), labels.grid))
    carried = mrfreg.apply(to_itk_transform(Transform(MOVED.pose)), tens, tens)
    assert set(np.unique(heads.sitk.GetArrayViewFromImage(carried))) == set(range(0, 10 * len(phantom.TISSUES), 10))


@pytest.mark.parametrize("settings", [{"polish.iterations": 1}, {"polish.iterations": 6, "polish.step_voxels": 2}])
def test_a_polish_that_overshoots_does_no_harm(settings):
    scans = scan(STILL, "t1"), scan(WARPED, "t1")
    labelled, polished = (register(*scans, "general", changes) for changes in ({"polish.levels": 0}, settings))
    assert error_mm(polished.mapping.to_moving, WARPED) < 1.05 * error_mm(labelled.mapping.to_moving, WARPED)


@pytest.mark.parametrize("step_voxels", [0.3, 2])
def test_a_stop_keeps_the_best_polishing_step_and_not_the_latest(step_voxels):
    scans, seen = (scan(STILL, "ct"), scan(WARPED, "t1")), []
    points = np.random.default_rng(0).uniform(-30, 30, (50, 3))

    def follow(update):
        if update.stage.startswith("Polishing") and update.energy is not None:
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
