"""How the module behaves in a scene."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import slicer

import heads
import host
import scenes
from mrfreg.image.grid import Image
from mrfreg.phantom import Head, rigid_motion
from MRFRegistrationLib import dependencies
from MRFRegistrationLib.nodes import volumes

pytestmark = pytest.mark.panel


def fingerprint(node):
    to_ras = slicer.util.vtkMatrixFromArray(np.eye(4))
    node.GetIJKToRASMatrix(to_ras)
    matrix = slicer.util.arrayFromVTKMatrix(to_ras)
    return slicer.util.arrayFromVolume(node).tobytes(), matrix.tobytes(), node.GetTransformNodeID()


def is_alive(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


def child_of(process):
    return int(subprocess.check_output(["pgrep", "-P", str(process)], timeout=60))


def begin_long_run(user):
    user.open_pair(heads.WARPED, "general")
    user.set("polish.iterations", 1000)
    user.press("apply")
    user.wait_for_deformed_preview()
    return user.worker.process_id, user.worker.folder


def still_works(user):
    user.open_pair()
    user.do("apply")
    return user.error_mm(heads.MOVED) < 0.5


def test_volumes_under_linear_parents_are_registered_as_seen_and_left_unchanged(user):
    user.open_pair()
    both, extra = rigid_motion((0, 0, 30), (5, 5, 5)), rigid_motion((20, 0, 0), (0, 40, 0))
    top, inner = scenes.add_linear(both), scenes.add_linear(extra)
    for node, parent in ((user.fixed, top), (inner, top), (user.moving, inner)):
        node.SetAndObserveTransformNodeID(parent.GetID())
    before = fingerprint(user.fixed), fingerprint(user.moving)
    user.do("apply")
    assert (fingerprint(user.fixed), fingerprint(user.moving)) == before
    fixed, moving = Head(both).landmarks()[1], Head(both @ extra @ heads.MOVED.pose).landmarks()[1]
    assert np.linalg.norm(scenes.to_moving(user.node("transform"))(fixed) - moving, axis=1).mean() < 0.5


def test_a_volume_under_a_non_linear_parent_is_registered_as_seen_and_left_unchanged(user):
    user.open_pair(heads.STILL, "general", ("t1", "t2"))
    ripple, from_world = scenes.add_ripple(4.0)
    user.moving.SetAndObserveTransformNodeID(ripple.GetID())
    before = fingerprint(user.moving)
    user.do("apply")
    assert fingerprint(user.moving) == before
    to_moving = scenes.to_moving(user.node("transform"))
    assert heads.error_mm(lambda points: from_world(to_moving(points)), heads.STILL) < 1.2
    warped, original = slicer.util.arrayFromVolume(user.node("warped")), heads.scan(heads.STILL, "t2").values
    assert np.corrcoef(warped.ravel(), original.ravel())[0, 1] > 0.97
    seen = volumes.seen(user.moving)
    assert volumes.seen(user.moving) is seen
    ripple.GetTransformFromParent().SetDisplacementScale(0)
    assert np.array_equal(volumes.seen(user.moving).values, slicer.util.arrayFromVolume(user.moving))


def test_a_second_apply_does_not_stack_on_the_first(user):
    user.open_pair(heads.WARPED, "general")
    user.do("apply")
    first, nodes = user.error_mm(heads.WARPED), user.app.scene.GetNumberOfNodes()
    user.moving.SetAndObserveTransformNodeID(user.node("transform").GetID())
    user.do("apply")
    assert user.error_mm(heads.WARPED) == first
    assert user.app.scene.GetNumberOfNodes() == nodes + 1  # the second run in the history


def test_a_rigid_run_replaces_a_deformable_result_in_every_output(user):
    user.open_pair(heads.MOVED, "general")
    user.do("apply")
    user.set("model", "rigid")
    user.do("apply")
    assert user.node("transform").IsLinear()
    grid, field = heads.scan(heads.STILL, "ct").grid, slicer.util.arrayFromVolume(user.node("field"))
    points = grid.points()[::9, ::9, ::9].reshape(-1, 3)
    expected = scenes.to_moving(user.node("transform"))(points) - points
    assert field[::9, ::9, ::9].reshape(-1, 3) * (-1, -1, 1) == pytest.approx(expected, abs=1e-3)


def test_voxels_edited_in_place_are_noticed(user):
    user.open_pair()
    user.do("apply")
    values = slicer.util.arrayFromVolume(user.moving)
    values[...] = np.roll(values, 2, 2)
    user.do("apply")
    assert user.error_mm(heads.MOVED) == pytest.approx(6, abs=0.5)


def test_all_state_survives_a_saved_scene(user, tmp_path):
    user.open_pair(heads.WARPED, "general")
    lesion = scenes.add_segmentation(heads.STILL, heads.STILL.grid((3.0,) * 3), "Lesion")
    user.select(fixed_mask=lesion)
    user.choose("fixed_mask_ignored", "Ignore")
    user.choose("fixed_segment", "tumour")
    user.do("apply")
    user.set("stiffness", 2.5)
    user.do("apply")
    user.ui.comment.text = 'Fine; 100% "sure": <ok> & é'
    user.press("accept_result")
    user.ui.opacity.value = 30

    def snapshot():
        nodes = [
            user.node(name).GetName() for name in ("fixed", "moving", "fixed_mask", "transform", "field", "warped")
        ]
        boxes = [
            getattr(user.ui, name).currentText
            for name in ("preset", "fixed_mask_ignored", "fixed_segment", "run_a", "run_b")
        ]
        labels = [getattr(user.ui, name).text for name in ("figures", "verdict", "comment", "comparison")]
        return (
            nodes,
            boxes,
            labels,
            user.panel.state.settings,
            user.ui.opacity.value,
            round(user.error_mm(heads.WARPED), 6),
        )

    before = snapshot()
    assert user.app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    user.app.scene.Clear(0)
    assert user.node("fixed") is None
    assert user.ui.run_a.count == 0
    assert user.panel.state.settings.stiffness == 1
    assert user.app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert snapshot() == before
    assert user.shown()[1].GetParentTransformNode() == user.node("transform")
    user.do("restore")
    assert user.panel.state.settings.stiffness == 1


def test_any_change_to_the_transform_clears_the_verdict(user):
    user.open_pair()
    user.do("apply")
    user.press("reject_result")
    assert user.ui.verdict.text == "Rejected."
    user.set("linear.samples", 5000)
    user.do("apply")
    assert user.ui.verdict.text.startswith("Not")
    user.press("accept_result")
    user.node("transform").Inverse()
    assert user.ui.verdict.text.startswith("Not")
    assert not user.ui.figures.visible
    assert "no longer match" in user.ui.doubts.text


def test_closing_the_scene_during_a_run(user):
    process, folder = begin_long_run(user)
    python = child_of(process)
    user.app.scene.Clear(0)
    assert "because the scene was closed" in user.ui.status.text
    assert not is_alive(process)
    host.run_until(lambda: not is_alive(python))
    assert not folder.exists()
    assert still_works(user)


def test_deleting_an_input_during_a_run(user):
    scenes.add_volume(heads.scan(heads.STILL, "t2"), "A bystander")
    process, folder = begin_long_run(user)
    user.app.scene.RemoveNode(user.moving)
    assert "something it needs was deleted" in user.ui.status.text
    assert user.node("moving") is None
    assert not is_alive(process)
    assert not folder.exists()
    assert still_works(user)


@pytest.mark.parametrize(("how", "cause"), [("SIGKILL", "when memory runs out"), ("SIGSEGV", "Segmentation fault")])
def test_a_workers_death_during_a_run_is_put_down_to_its_cause(user, how, cause):
    launcher, folder = begin_long_run(user)
    os.kill(child_of(launcher), getattr(signal, how))
    user.wait()
    assert cause in user.ui.status.text
    assert ("memory" in user.ui.status.text) == (how == "SIGKILL")
    (logged,) = user.app.logged_problems()
    assert ("mrfreg" in logged) == (how == "SIGSEGV")  # the stack at the crash
    assert user.node("transform") is None
    assert not folder.exists()
    assert still_works(user)


def test_a_failed_import_in_the_worker_is_named(user, tmp_path, monkeypatch):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs NumPy 2.3 or less')")
    monkeypatch.setattr(dependencies, "folder", lambda: tmp_path)
    monkeypatch.setattr(dependencies, "are_present", lambda: True)
    user.open_pair()
    user.do("apply")
    assert "unexpectedly: ImportError: Numba needs NumPy 2.3 or less. Nothing was changed." in user.ui.status.text
    assert "Traceback" in user.app.logged_problems()[0]


def test_the_worker_starts_while_sys_executable_is_still_the_application(user, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert still_works(user)


def test_importing_a_scene_keeps_the_selections_unless_it_brings_its_own(user, tmp_path):
    bare, registered = str(tmp_path / "bare.mrb"), str(tmp_path / "registered.mrb")
    scenes.add_volume(heads.scan(heads.STILL, "t2"), "A bystander")
    user.panel.state.storage.SetSaveWithScene(False)
    assert slicer.util.saveScene(bare)
    user.panel.state.storage.SetSaveWithScene(True)
    assert still_works(user)
    names = "fixed", "moving", "transform", "warped"
    before = [user.node(name) for name in names]
    slicer.util.loadScene(bare)
    assert [user.node(name) for name in names] == before

    assert slicer.util.saveScene(registered)
    user.app.scene.Clear(0)
    begin_long_run(user)
    bystanders = [(node, fingerprint(node)) for node in (user.fixed, user.moving)]
    slicer.util.loadScene(registered)
    assert "was cancelled" in user.ui.status.text
    assert user.node("fixed") not in (None, user.fixed)
    assert user.error_mm(heads.MOVED) < 0.5
    assert user.shown()[1].GetParentTransformNode() == user.node("transform")
    assert all(fingerprint(node) == unchanged for node, unchanged in bystanders)


def test_the_views_go_to_the_fixed_scan_only_if_they_are_off_it_and_name_what_they_show(user):
    apart = Head(rigid_motion((0, 0, 0), (0, 300, 900)))
    user.open_pair(apart)
    slicer.util.setSliceViewerLayers(background=user.moving, fit=True)
    view = user.app.scene.GetNodeByID("vtkMRMLSliceNodeRed")
    assert view.GetSliceOffset() == pytest.approx(900, abs=100)
    user.do("apply")
    assert view.GetSliceOffset() == pytest.approx(0, abs=20)
    view.SetSliceOffset(500)
    user.do("apply")
    assert view.GetSliceOffset() == pytest.approx(0, abs=20)
    view.SetSliceOffset(40)
    user.do("apply")
    assert view.GetSliceOffset() == pytest.approx(40)
    selector = slicer.util.findChild(slicer.app.layoutManager().sliceWidget("Red"), "ForegroundComboBox")
    assert selector.currentNode().GetName() == "Diagnostic, registered"


def test_the_worker_warms_up_when_the_module_opens_and_ends_with_it(user):
    user.widget.enter()
    process, folder = user.worker.process_id, user.worker.folder
    host.run_until(lambda: not user.worker.is_busy)
    assert not user.ui.status.text
    user.widget.cleanup()
    assert not is_alive(process)
    assert not folder.exists()


def test_a_scene_from_a_newer_release_is_refused(user):
    user.open_pair()
    user.panel.state.storage.SetParameter("format_version", "99")
    user.panel.refresh()
    assert "newer release" in user.ui.status.text
    assert not user.ui.apply.enabled


def test_an_empty_mask_is_refused(user):
    user.open_pair()
    grid = heads.scan(heads.STILL, "ct").grid
    user.select(fixed_mask=scenes.add_volume(Image(np.zeros(grid.shape, np.uint8), grid), "Nothing", "LabelMapVolume"))
    user.do("apply")
    assert user.ui.status.text == "The fixed mask is empty."
    user.select(fixed_mask=scenes.add("Segmentation"))
    user.do("apply")
    assert "is empty" in user.ui.status.text


def test_a_verdict_does_not_carry_over_to_other_or_moved_volumes(user):
    user.open_pair()
    user.do("apply")
    user.press("accept_result")
    result = user.node("transform")
    user.moving.SetAndObserveTransformNodeID(result.GetID())
    assert user.ui.verdict.text == "Accepted."
    user.moving.HardenTransform()
    assert user.ui.verdict.text.startswith("Not")
    assert "moved or hardened" in user.ui.doubts.text
    user.press("restore")
    assert "moved or hardened" in user.ui.status.text
    user.select(moving=scenes.add_volume(heads.scan(heads.STILL, "t2"), "Another"), transform=result)
    assert "made for other volumes" in user.ui.doubts.text
    user.do("measure")
    assert user.ui.verdict.text.startswith("Not")
    assert "fits better" in user.ui.doubts.text


def test_moving_an_input_cancels_the_run(user):
    begin_long_run(user)
    user.moving.SetAndObserveTransformNodeID(scenes.add_linear(rigid_motion((0, 0, 0), (30, 0, 0))).GetID())
    assert "inputs or settings changed" in user.ui.status.text
    assert user.ui.apply.enabled


def test_steering_points_keep_their_meaning_when_the_output_changes(user):
    user.open_pair()
    user.do("apply")
    user.press("add_pair")
    user.click_in_view(np.zeros(3))
    user.wait_for("Now click")
    user.click_in_view(np.zeros(3))
    host.run_until(lambda: user.ui.run_b.count == 2)
    before = user.panel.state.selection.guidance().points.moving
    user.select(transform=None)
    assert user.panel.state.selection.guidance().points.moving == pytest.approx(np.array(before))
    assert before[0] == pytest.approx(heads.MOVED.pose[:3, 3], abs=0.5)


def test_a_run_whose_transform_was_lost_is_not_restored(user):
    user.open_pair()
    user.do("apply")
    user.panel.history.runs()[0].Inverse()
    user.press("restore")
    assert "lost or changed" in user.ui.status.text
