"""Whole clinical jobs, driven through the panel."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
import qt
import slicer
import vtk

import bodies
import heads
import host
import planes
import scenes
from mrfreg import phantom
from mrfreg.config import presets
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.io import markups
from mrfreg.io.images import read_image
from MRFRegistrationLib.nodes import transforms

pytestmark = pytest.mark.panel
TUMOUR_ML = 4 / 3 * np.pi * 13 * 11 * 10 / 1000


def newest(kind):
    scene = slicer.mrmlScene
    return scene.GetNthNodeByClass(scene.GetNumberOfNodesByClass(kind) - 1, kind)


def test_planning_ct_and_diagnostic_mr(user, tmp_path):
    user.open_pair()
    user.fixed.SetName("Doe^Jane CT")
    user.do("apply")

    box = scenes.add("MarkupsROI")
    box.SetCenter((phantom.TUMOUR_CENTRE * (-1, -1, 1)).tolist())
    box.SetSize(90, 90, 80)
    user.select(fixed_mask=box)
    user.do("apply")
    assert user.error_mm(heads.MOVED) < 1.0
    assert not user.ui.doubts.visible
    assert user.ui.run_b.currentText == "2: fusion, rigid, masked"

    drawn = scenes.add_segmentation(heads.MOVED, heads.MOVED.grid((1.5,) * 3), "Drawn", (phantom.TUMOUR, phantom.EYES))
    before = slicer.util.arrayFromSegmentBinaryLabelmap(drawn, drawn.GetSegmentation().GetNthSegmentID(0), user.moving)
    user.select(carried=drawn)
    assert user.ui.carries_inverse.currentText == "From Diagnostic to Doe^Jane CT"
    user.choose("grid", "Its field of view")
    user.do("carry")
    carried = newest("vtkMRMLSegmentationNode")
    assert carried.GetName() == "Drawn on Doe^Jane CT"
    words = user.ui.carried_summary.text.splitlines()[1].split()
    assert words[0] == "tumour:"
    assert [float(words[1]), float(words[4])] == pytest.approx([TUMOUR_ML] * 2, rel=0.03)
    key = carried.GetSegmentation().GetSegmentIdBySegmentName("tumour")
    inside = np.argwhere(slicer.util.arrayFromSegmentBinaryLabelmap(carried, key, user.fixed))
    assert map_points(heads.scan(heads.STILL, "ct").grid.matrix, inside.mean(0)) == pytest.approx(
        phantom.TUMOUR_CENTRE, abs=0.8
    )
    assert (slicer.util.arrayFromSegmentBinaryLabelmap(drawn, key, user.moving) == before).all()

    user.choose("view", "Moving edges")
    user.wait()
    assert 0.01 < slicer.util.arrayFromVolume(user.shown()[1]).mean() < 0.3

    truth = scenes.add_segmentation(heads.STILL, heads.STILL.grid((1.5,) * 3), "Truth")
    for node in (truth, drawn):
        node.GetSegmentation().GetNthSegment(0).SetName("<b>GTV</b>")
    fixed_points, moving_points = map(scenes.add_points, heads.MOVED.landmarks(8))
    user.select(
        fixed_contours=truth, moving_contours=drawn, fixed_check_points=fixed_points, moving_check_points=moving_points
    )
    user.ui.checks_reverse.checked = True
    user.ui.comment.text = "Good <script>alert(1)</script>"
    user.press("accept_result")
    user.do("save_report", tmp_path / "report")
    report = json.loads((tmp_path / "report/report.json").read_text())
    assert report["verdict"] == {"accepted": True, "comment": "Good <script>alert(1)</script>"}
    assert report["figures"]["structures"][0]["dice"] > 0.9
    assert report["figures"]["landmarks_mm"]["mean"] < 1.0
    assert report["figures"]["inverse_consistency_mm"]["mean"] < 3.0
    assert report["settings"]["model"] == "rigid"
    page = (tmp_path / "report/report.html").read_text("utf-8")
    for text in (page, user.ui.figures.text):
        assert "&lt;b&gt;GTV" in text
        assert "<script" not in text
    assert "Doe^Jane" not in page + json.dumps(report)


def test_align_on_an_organ_compare_stiffnesses_go_back_and_fix_one_place(user):
    user.open_pair(heads.WARPED, "general")
    brain = phantom.GREY, phantom.WHITE, phantom.VENTRICLES, phantom.FLUID, phantom.TUMOUR, phantom.BONE
    user.select(fixed_mask=scenes.add_segmentation(heads.STILL, heads.STILL.grid((4.0,) * 3), "Organ", brain))
    assert user.ui.fixed_segment.count == 7
    user.do("apply")
    usual_mm, usual = user.error_mm(heads.WARPED), slicer.util.arrayFromVolume(user.node("warped")).copy()
    assert usual_mm < 2.0

    user.ui.live.checked = True
    user.ui.stiffness_slider.value = -8
    host.run_until(lambda: user.ui.cancel.enabled)
    user.ui.stiffness_slider.value = 16  # while the softer run is in flight
    host.run_until(lambda: user.ui.run_b.count == 2)
    user.ui.live.checked = False
    assert user.ui.run_b.currentText == "2: general, stiffness 16, masked"
    assert user.error_mm(heads.WARPED) > usual_mm + 0.05
    assert "<td>stiffness</td><td>1.0</td><td>16.0</td>" in user.ui.comparison.text
    assert user.ui.plot.text.startswith("<img")

    user.press("flick")
    seen = set()
    host.run_until(lambda: seen.add(user.shown()[1].GetParentTransformNode().GetName()) or len(seen) == 2)
    assert {name.split()[2] for name in seen} == {"1", "2"}
    user.press("accept_result")
    assert "showing another transform" in user.ui.status.text
    assert user.ui.verdict.text.startswith("Not")
    assert user.shown()[1].GetParentTransformNode() == user.node("transform")

    user.do("restore")
    assert user.panel.state.settings.stiffness == 1
    assert user.error_mm(heads.WARPED) == pytest.approx(usual_mm, abs=1e-4)
    assert np.abs(slicer.util.arrayFromVolume(user.node("warped")) - usual).max() <= 1

    vessel, far = np.array([[-25.0, -30.0, 25.0]]), np.array([[35.0, 50.0, 0.0]])
    to_moving = scenes.to_moving(user.node("transform"))
    wanted, untouched = to_moving(vessel + (5, 0, 0)), to_moving(far)
    user.press("add_pair")
    assert user.app.slices.GetForegroundOpacity() == 0
    user.click_in_view(vessel[0])
    user.wait_for("Now click")
    assert user.app.slices.GetForegroundOpacity() == 1
    user.click_in_view(vessel[0] + (5, 0, 0))  # where the registered moving scan shows it
    host.run_until(lambda: user.ui.run_b.count == 3)
    to_moving = scenes.to_moving(user.node("transform"))
    assert np.linalg.norm(to_moving(vessel) - wanted) < 1.0
    assert np.linalg.norm(to_moving(far) - untouched) < heads.TOLERANCE_MM  # a point also makes the grid finer
    assert np.linalg.norm(scenes.points_of(user.node("moving_points")) - vessel) < 1.0
    assert (
        user.app.logic.GetInteractionNode().GetCurrentInteractionMode() == slicer.vtkMRMLInteractionNode.ViewTransform
    )


def test_contacts_on_a_tilted_ct_full_of_metal_are_mapped_to_the_mr(user):
    upright = heads.MOVED.grid((2.0, 2.0, 3.0))
    shear = np.eye(4)
    shear[0, 1], shear[0, 3] = 0.2, -0.1 * upright.shape[1]
    grid = Grid(upright.shape, upright.matrix @ shear)
    assert grid.is_sheared
    ripple, from_world = scenes.add_ripple(1.5)  # as Slicer adds to unevenly sliced CT

    lattice = grid.points()
    world = lattice - (from_world(lattice) - lattice)
    tissue = phantom.tissue_at(heads.MOVED.unmoved(lattice - (from_world(world) - world)))
    values = np.take(phantom.CONTRASTS["ct"][0], tissue) + np.random.default_rng(0).normal(0, 4, grid.shape)
    on_mr, in_world = heads.MOVED.landmarks(30)
    contacts = from_world(in_world)
    values[*np.rint(map_points(grid.inverse, contacts)).astype(int).T] = 30_000

    mr, ct = (
        scenes.add_volume(heads.scan(heads.STILL, "t1"), "MR"),
        scenes.add_volume(Image(values.astype(np.int16), grid), "CT"),
    )
    ct.SetAndObserveTransformNodeID(ripple.GetID())
    marked = scenes.add_points(in_world, "Contacts")
    marked.SetNthControlPointLabel(3, "LH4")
    user.select(fixed=mr, moving=ct, carried=marked)
    user.choose_preset("fusion")
    user.do("apply")
    assert "put its parent transform under the result" in user.ui.status.text
    user.do("carry")
    mapped = newest("vtkMRMLMarkupsFiducialNode")
    assert mapped.GetName() == "Contacts on MR"
    assert mapped.GetNthControlPointLabel(3) == "LH4"
    assert np.linalg.norm(scenes.points_of(mapped) - on_mr, axis=1).mean() < 0.6
    assert scenes.points_of(marked) == pytest.approx(in_world)

    user.select(carried=mapped)
    user.choose("carries_inverse", "From MR to CT")
    user.do("carry")
    assert scenes.points_of(newest("vtkMRMLMarkupsFiducialNode")) == pytest.approx(in_world, abs=1e-3)
    bone = heads.STILL.tissues(heads.scan(heads.STILL, "t1").grid).values == phantom.BONE
    assert np.median(slicer.util.arrayFromVolume(user.node("warped"))[bone]) > 900


def test_a_dose_and_a_box_stay_what_they_are(user, tmp_path):
    user.open_pair()
    user.do("apply")
    small = heads.scan(heads.MOVED, "t1").grid.window((20, 20, 20), (12, 12, 12))
    dose = scenes.add_volume(Image(20 + 40 * np.random.default_rng(0).random(small.shape), small), "Dose")
    user.select(carried=dose)
    user.do("carry")
    carried = slicer.util.arrayFromVolume(newest("vtkMRMLScalarVolumeNode"))
    assert (carried.min(), np.count_nonzero(carried)) == (0, pytest.approx(12**3, rel=0.05))

    to_fixed = np.linalg.inv(heads.MOVED.pose)
    for kind in ("ROI", "Plane"):
        shape = scenes.add(f"Markups{kind}")
        shape.SetCenter(-10, -20, 30)
        shape.SetSize(*(40, 30, 20)[: 3 if kind == "ROI" else 2])
        user.select(carried=shape)
        user.do("carry")
        copies = [newest(shape.GetClassName())]
        if host.IS_DESKTOP:  # and as the command line carries its file
            slicer.util.saveNode(shape, str(tmp_path / "a.mrk.json"))
            moved = markups.moved(
                json.loads((tmp_path / "a.mrk.json").read_text()),
                np.zeros((3, 3)),
                lambda _: to_fixed,
            )
            (tmp_path / "b.mrk.json").write_text(json.dumps(moved))
            copies.append(slicer.util.loadMarkups(str(tmp_path / "b.mrk.json")))
        for copy in copies:
            placed = vtk.vtkMatrix4x4()
            placed.DeepCopy(copy.GetObjectToNodeMatrix()) if kind == "ROI" else copy.GetObjectToNodeMatrix(placed)
            lps = np.diag([-1, -1, 1, 1]) @ slicer.util.arrayFromVTKMatrix(placed)
            assert copy.GetSize() == pytest.approx(shape.GetSize())
            assert lps[:3, 3] == pytest.approx(map_points(to_fixed, np.array([10, 20, 30])), abs=1)
            assert lps[:3, 2] == pytest.approx(to_fixed[:3, 2], abs=0.02)


def test_a_start_that_bends_is_taken(user):
    user.open_pair(moved=heads.STILL)
    user.select(start=(ripple := scenes.add_ripple(1.0)[0]))
    user.do("apply")
    points = heads.STILL.landmarks()[0]
    assert np.abs(scenes.to_moving(user.node("transform"))(points) - scenes.to_moving(ripple)(points)).max() < 2
    assert not user.node("transform").IsLinear()


def test_every_view_is_drawn_over_the_fixed_scan(user):
    user.open_pair(heads.WARPED, "general", ("t1", "t1"))
    user.do("apply")
    pictures = {}
    for view in ("Checkerboard", "Subtraction", "Jacobian", "Uncertainty"):
        user.choose("view", view)
        user.wait()
        assert user.shown()[0] == user.fixed
        pictures[view] = slicer.util.arrayFromVolume(user.shown()[1]).copy()
    assert pictures["Checkerboard"].max() > 0.9
    assert np.abs(pictures["Subtraction"]).mean() < 0.04
    assert 0.5 < pictures["Jacobian"].min() < 1 < np.percentile(pictures["Jacobian"], 99.9) < 2
    assert 0.5 < pictures["Uncertainty"].min() < 2 < pictures["Uncertainty"].max()
    display, colour = user.shown()[1].GetDisplayNode(), [0.0] * 4
    display.GetColorNode().GetColor(255, colour)
    assert (display.GetWindowLevelMax(), colour[0] > 4 * colour[1]) == (4, True)
    user.choose("view", "Deformation grid")
    bending, points = user.panel.state["bending"], heads.STILL.landmarks()[0]
    assert bending.GetDisplayNode().GetVisibility2D()
    assert 1 < np.linalg.norm(scenes.to_moving(bending)(points) - points, axis=1).mean() < 6  # the pose is left out
    user.choose("view", "Moving edges")
    user.wait()
    assert not user.app.scene.IsNodePresent(bending)
    red, _, blue = user.screen().T
    assert 0.01 < np.mean(red > blue + 100) < 0.3  # lines, with the scan showing between them
    user.choose("view", "Flicker")
    opacities = set()
    host.run_until(lambda: opacities.add(user.app.slices.GetForegroundOpacity()) or {0, 1} <= opacities)
    user.choose("view", "Blend")
    user.ui.opacity.value = 80
    assert user.app.slices.GetForegroundOpacity() == 0.8


def test_a_prior_is_learned_from_the_scenes_results_and_used(user, tmp_path):
    user.select(fixed=scenes.add_volume(planes.plane(seed=1), "Template"))
    for key, value in (planes.LABELLING | planes.PRIOR_SETTINGS).items():
        user.set(key, value)
    for seed in range(4):
        if seed == 2:
            user.press("learn_prior")
            assert "there are 2" in user.ui.status.text
        if seed == 3:
            user.do("learn_prior", tmp_path / "beat.npz")
        user.select(moving=scenes.add_volume(planes.target(planes.beat(seed)), "Phase"))
        user.do("apply")
    assert user.ui.prior_name.text == "beat.npz"
    assert "a learned prior" in user.ui.figures.text
    user.press("copy_command")
    assert shlex.split(qt.QApplication.clipboard().text())[-2:] == ["--prior", str(tmp_path / "beat.npz")]
    user.select(fixed=scenes.add_volume(planes.plane(), "Other"))
    assert user.ui.prior_name.text == "None"


def test_the_views_follow_the_run_and_stop_keeps_the_best_so_far(user):
    user.open_pair(heads.WARPED, "general")
    user.set("polish.iterations", 1000)
    user.press("apply")
    user.wait_for_deformed_preview()
    preview = user.shown()[1].GetParentTransformNode()
    assert user.node("transform") is None
    assert heads.error_mm(scenes.to_moving(preview), heads.WARPED) < 5
    user.do("stop_and_keep")
    assert user.error_mm(heads.WARPED) < 5
    assert "stopped early" in user.ui.doubts.text


def test_the_views_get_the_finished_alignment_before_its_outputs_are_made(user):
    user.open_pair(heads.WARPED, "general")
    events, submit = [], user.worker.submit
    user.worker.submit = lambda call: submit(replace(call, progress=events.append))
    user.do("apply")
    assert events[-1].stage == "Checking the result"
    transforms.fill(shown := scenes.add("Transform"), events[-1].preview)
    assert heads.error_mm(scenes.to_moving(shown), heads.WARPED) == user.error_mm(heads.WARPED)


def test_cancel_frees_the_panel_at_once_and_changes_nothing(user):
    user.open_pair(heads.WARPED, "general")
    user.set("polish.iterations", 1000)
    user.press("apply")
    user.wait_for_deformed_preview()
    process = user.worker.process_id
    user.press("cancel")
    assert user.ui.apply.enabled
    assert user.node("transform") is None
    assert user.shown() == [user.fixed, user.moving]
    user.set("polish.iterations", 5)
    user.do("apply")
    assert user.ui.run_b.count == 1
    assert user.worker.process_id == process


def test_a_dragged_start_is_used(user):
    user.open_pair()
    user.set("linear.model", "none")
    user.set("model", "bspline")
    user.set("deformable.levels", 0)
    user.set("polish.levels", 0)
    user.press("drag_start")
    start = user.node("start")
    assert start.GetDisplayNode().GetEditorVisibility()
    assert user.shown()[1].GetParentTransformNode() == start
    start.SetMatrixTransformFromParent(slicer.util.vtkMatrixFromArray(scenes.FLIP @ heads.MOVED.pose @ scenes.FLIP))
    user.moving.SetAndObserveTransformNodeID(start.GetID())
    user.do("apply")
    assert user.error_mm(heads.MOVED) < 1e-6
    assert not user.ui.drag_start.checked
    assert not start.GetDisplayNode().GetEditorVisibility()


def test_leaving_place_mode_ends_the_pairing(user):
    user.open_pair()
    user.press("add_pair")
    user.app.logic.GetInteractionNode().SwitchToViewTransformMode()
    host.run_until(lambda: user.app.slices.GetForegroundOpacity() == 0.5)
    assert not user.ui.status.text


def test_presets_save_and_load_exactly_and_the_command_line_matches(user, tmp_path):
    odd = presets.resolve("brain", {"stiffness": 1.23456789, "deformable.smoothness": 1e-5})
    (tmp_path / "odd.json").write_text(presets.as_text(odd))
    user.open_pair(preset="brain")
    user.press("load_preset", tmp_path / "odd.json")
    user.set("deformable.cycles", 2)
    user.press("save_preset", tmp_path / "again.json")
    assert presets.load(tmp_path / "again.json") == odd.changed({"deformable.cycles": 2})

    path = tmp_path / "it's $(here).nrrd"
    user.fixed.AddDefaultStorageNode(str(path))
    user.fixed.GetStorageNode().WriteData(user.fixed)
    user.press("copy_command")
    words = shlex.split(qt.QApplication.clipboard().text())
    assert words[:8] == ["mrfreg", "register", str(path), "MOVING.nrrd", "-o", "result", "--preset", "brain"]
    assert presets.resolve("brain", dict(word.split("=") for word in words[9::2])) == user.panel.state.settings
    assert "export them: MOVING.nrrd" in user.ui.status.text


def test_a_transform_from_elsewhere_can_be_measured_and_used(user):
    user.open_pair()
    ripple, from_parent = scenes.add_ripple(2.0)
    points = heads.STILL.landmarks(6)[0]
    user.select(
        transform=ripple,
        fixed_check_points=scenes.add_points(points),
        moving_check_points=scenes.add_points(from_parent(points)),
    )
    user.do("measure")
    assert "Landmark error, 6 pairs</td><td>mean 0.0" in user.ui.figures.text
    assert "fits better" in user.ui.doubts.text


def test_a_layered_mesh_gives_a_grid_transform_that_survives_saving(user, tmp_path):
    *images, shifts, apart_mm = bodies.sliding((40, 32, 32))
    fixed, moving, rod = (read_image(image, "image") for image in images)
    user.select(fixed=scenes.add_volume(fixed, "In"), moving=scenes.add_volume(moving, "Out"))
    user.select(layers=scenes.add_volume(rod, "Rod", "LabelMapVolume"))
    user.choose_preset("breathing")
    user.do("apply")
    assert "choose the model mesh" in user.ui.status.text
    for key, value in {"model": "mesh", "linear.model": "none", "mesh.cycles": 1}.items():
        user.set(key, value)
    user.do("apply")
    points, true = (array[6:-6][apart_mm[6:-6] < 5][::9] for array in (fixed.grid.points(), shifts))
    node = user.node("transform")
    for to_moving in (scenes.to_moving(node), heads.through(scenes.saved(node, tmp_path / "mesh.h5"))):
        assert np.linalg.norm(to_moving(points) - points - true, axis=1).mean() < 0.5
    user.do("measure")
    assert "within layers" in user.ui.figures.text
    user.do("accept_result")
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert user.ui.verdict.text == "Accepted."
