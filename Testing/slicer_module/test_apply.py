"""First sight of the panel, and what Apply produces."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import heads
import host
import scenes
from mrfreg.image.grid import Image

pytestmark = pytest.mark.panel


def test_first_sight_is_two_inputs_a_preset_and_apply(user):
    sections = [name for name in vars(user.ui) if name.endswith("_section")]
    assert [name for name in sections if not getattr(user.ui, name).collapsed] == ["register_section"]
    assert user.ui.preset.currentText == "One patient: rigid, then bending"
    assert not user.worker.is_running


def test_every_control_has_a_tooltip(user):
    kinds = "QPushButton", "QComboBox", "QCheckBox", "QSlider", "QLineEdit", "qMRMLNodeComboBox"
    named = [widget for name, widget in vars(user.ui).items() if not name.startswith("qt_")]
    controls = [widget for widget in named if any(map(widget.inherits, kinds))] + list(
        user.panel.tuning.editors.values()
    )
    assert len(controls) > 70
    assert [control.name for control in controls if not control.toolTip] == []


def test_a_disabled_apply_says_why(user):
    assert not user.ui.apply.enabled
    assert "Choose a fixed and a moving" in user.ui.reason.text
    user.open_pair()
    assert user.ui.apply.enabled
    assert not user.ui.reason.visible
    user.select(warped=user.moving)
    assert not user.ui.apply.enabled
    assert "would be overwritten" in user.ui.reason.text
    user.select(warped=None, fixed_points=scenes.add_points(np.zeros((2, 3))))
    assert "2 fixed and 0 moving steering points" in user.ui.reason.text
    user.select(moving=user.fixed)
    assert "are the same" in user.ui.reason.text
    user.select(moving=scenes.add("ScalarVolume"))
    assert "no voxels" in user.ui.reason.text
    assert user.node("moving") not in user.shown()


def test_the_panel_shows_the_labels_and_reach_that_the_settings_imply(user):
    user.set("deformable.reach_mm", 20)
    user.set("deformable.steps", 5)
    assert "1,331 shifts, reaching 20 mm in steps of 4 mm" in user.ui.label_space.text
    user.set("deformable.pattern", "axes")
    assert "31 shifts, reaching 20 mm" in user.ui.label_space.text
    assert user.ui.preset.currentText == "One patient: rigid, then bending (changed)"


def test_transform_field_and_volume_agree_with_each_other_and_with_simpleitk(user, tmp_path):
    user.open_pair(heads.WARPED, "general")
    user.do("apply")
    assert user.error_mm(heads.WARPED) < heads.TOLERANCE_MM
    assert not user.ui.doubts.visible

    fixed, moving = (heads.itk(heads.scan(*what)) for what in ((heads.STILL, "ct"), (heads.WARPED, "t1")))
    transform = scenes.saved(user.node("transform"), tmp_path / "transform.h5")
    field, warped = (scenes.saved(user.node(name), tmp_path / f"{name}.nrrd") for name in ("field", "warped"))
    anywhere = np.random.default_rng(0).uniform(-250, 250, (500, 3))
    assert scenes.to_moving(user.node("transform"))(anywhere) == pytest.approx(
        heads.through(transform)(anywhere), abs=1e-3
    )

    geometry = fixed.GetSize(), fixed.GetOrigin(), fixed.GetSpacing(), fixed.GetDirection()
    for image in (field, warped):
        found = image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
        assert np.concatenate(found) == pytest.approx(np.concatenate(geometry))
    expected = sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat64, *geometry)
    assert np.abs(sitk.GetArrayViewFromImage(field) - sitk.GetArrayViewFromImage(expected)).max() < 1e-3

    for route in (transform, sitk.DisplacementFieldTransform(sitk.Cast(field, sitk.sitkVectorFloat64))):
        expected = sitk.GetArrayFromImage(sitk.Resample(moving, fixed, route, sitk.sitkLinear, -1, sitk.sitkFloat32))
        difference = np.abs(sitk.GetArrayViewFromImage(warped) - expected)[expected >= 0]
        assert difference.size > 0.7 * expected.size
        assert np.percentile(difference, 99.99) < 0.6
    assert warped.GetPixelID() == moving.GetPixelID()


def test_a_rigid_result_is_a_matrix_with_named_outputs_and_is_shown(user):
    user.open_pair()
    user.do("apply")
    assert user.error_mm(heads.MOVED) < 0.5
    assert user.node("transform").IsLinear()
    assert user.node("transform").GetName() == "Diagnostic to Planning transform"
    assert user.node("warped").GetName() == "Diagnostic to Planning"
    assert user.node("field") is None
    background, foreground = user.shown()
    assert background == user.fixed
    assert foreground.GetImageData() == user.moving.GetImageData()
    assert foreground.GetParentTransformNode() == user.node("transform")
    assert "Rotation about L, then P, then S" in user.ui.figures.text
    assert "L 9.0" in user.ui.figures.text or "L 8.9" in user.ui.figures.text


def test_a_doubtful_result_says_so_plainly(user):
    user.open_pair()
    grid = heads.scan(heads.MOVED, "t1").grid
    user.select(moving=scenes.add_volume(Image(np.random.default_rng(0).random(grid.shape), grid), "Noise"))
    user.do("apply")
    assert user.ui.doubts.visible
    assert user.ui.doubts.text.startswith("Doubtful.")
    assert "doubtful" in user.ui.run_b.currentText


def test_bad_input_gives_one_sentence_and_no_outputs(user):
    user.open_pair()
    slicer.util.arrayFromVolume(user.moving)[:] = 7
    user.do("apply")
    assert user.ui.status.text == "The moving image is blank: it has one value throughout."
    assert user.node("transform") is None
    assert user.ui.apply.enabled


def test_different_patients_get_a_question_that_names_neither(user):
    user.open_pair()
    hierarchy = user.app.scene.GetSubjectHierarchyNode()
    for node, patient_id in ((user.fixed, "ID-4711"), (user.moving, "ID-0815")):
        patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Someone")
        hierarchy.SetItemAttribute(
            patient, slicer.vtkMRMLSubjectHierarchyConstants.GetDICOMPatientIDAttributeName(), patient_id
        )
        hierarchy.CreateItem(hierarchy.CreateStudyItem(patient, "Study"), node)
    host.replies.extend([False, True])
    user.do("apply")
    assert user.node("transform") is None
    user.do("apply")
    user.do("apply")
    assert user.node("transform") is not None
    assert len(host.questions) == 2
    assert "ID-" not in host.questions[0]


def test_the_panel_asks_for_a_check_of_the_patient_until_the_ids_agree(user):
    user.open_pair()
    blurred = sitk.GetArrayFromImage(sitk.SmoothingRecursiveGaussian(heads.itk(t1 := heads.scan(heads.MOVED, "t1")), 6))
    user.select(moving=(moving := scenes.add_volume(heads.changed(t1, blurred), "Blurred")))
    user.do("apply")
    assert "Check that the scans are of one patient" in user.ui.summary.text
    hierarchy = user.app.scene.GetSubjectHierarchyNode()
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Someone")
    hierarchy.SetItemAttribute(
        patient, slicer.vtkMRMLSubjectHierarchyConstants.GetDICOMPatientIDAttributeName(), "ID-4711"
    )
    for node in (user.fixed, moving):
        hierarchy.CreateItem(hierarchy.CreateStudyItem(patient, "Study"), node)
    user.do("apply")
    assert "one patient" not in user.ui.summary.text
    assert "the patient IDs are the same" in user.ui.figures.text


def test_a_new_moving_volume_does_not_overwrite_the_last_ones_results(user):
    user.open_pair()
    user.do("apply")
    first = user.node("transform")
    user.select(moving=scenes.add_volume(heads.scan(heads.STILL, "t2"), "Another"))
    user.do("apply")
    assert user.node("transform") != first
    assert heads.error_mm(scenes.to_moving(first), heads.MOVED) < 0.5
    assert user.error_mm(heads.STILL) < 0.5
    assert user.ui.run_a.count == 1
