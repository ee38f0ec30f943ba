"""Register, Check, Correct, Export."""

import json
import re
import types

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer

import exports
import heads
import host
import scenes
from mrfreg import phantom
from mrfreg.image.grid import Image, map_points

pytestmark = pytest.mark.panel
SITE = np.array([-26.0, 28.0, 22.0])


def open_dicom(user, folder, monkeypatch):
    """Through Slicer's own database in the real application, and otherwise as its loader leaves the nodes."""
    ct, mr = heads.scan(heads.STILL, "ct"), heads.scan(heads.MOVED, "t1")
    exports.series(folder / "ct", ct.values, ct.grid, "CT", 1)
    exports.series(folder / "mr", mr.values, mr.grid, "MR", 2, exports.MR_FRAME)
    if host.IS_DESKTOP:
        from DICOMLib import DICOMUtils

        DICOMUtils.openTemporaryDatabase(str(folder / "database"))
        for name in ("ct", "mr"):
            DICOMUtils.importDicom(str(folder / name))
        nodes = [user.app.scene.GetNodeByID(DICOMUtils.loadSeriesByUID([f"1.2.3.4.{n}"])[0]) for n in (1, 2)]
    else:
        nodes, files = [scenes.add_volume(ct, "1: CT"), scenes.add_volume(mr, "2: MR")], {}
        for node, name in zip(nodes, ("ct", "mr"), strict=True):
            own = {pydicom.dcmread(path).SOPInstanceUID: path for path in (folder / name).iterdir()}
            node.SetAttribute("DICOM.instanceUIDs", " ".join(own))
            files |= own
        monkeypatch.setattr(slicer, "dicomDatabase", types.SimpleNamespace(isOpen=True, fileForInstance=files.get))
    user.widget.enter()
    assert [user.node("fixed"), user.node("moving")] == nodes
    user.choose_preset("fusion")
    return nodes


def test_fusion_from_dicom_to_the_planning_system_with_a_signed_report(user, tmp_path, monkeypatch):
    ct, mr = open_dicom(user, tmp_path, monkeypatch)
    drawn = scenes.add_segmentation(heads.MOVED, heads.MOVED.grid((1.5,) * 3), "Drawn")
    drawn.SetReferenceImageGeometryParameterFromVolumeNode(mr)
    user.do("apply")
    assert not user.ui.check_section.collapsed
    assert "raised no doubt" in user.ui.summary.text
    assert user.panel.state["outline"].GetParentTransformNode() == user.node("transform")
    user.do("focus_box")
    assert np.array(user.node("fixed_mask").GetCenter()) * (-1, -1, 1) == pytest.approx(phantom.TUMOUR_CENTRE, abs=4)
    assert not user.ui.doubts.text
    user.ui.signer.text, user.ui.intended_use.text = "<i>Physics</i>", "Outlining"
    user.choose("level", "1")
    user.press("accept_result")
    assert user.ui.check_section.collapsed and not user.ui.export_section.collapsed
    assert user.ui.as_dicom.currentText.startswith("DICOM")
    user.do("export_all", tmp_path / "out")

    (folder,) = (tmp_path / "out").iterdir()
    assert user.ui.exported_summary.text.startswith("Wrote registration.dcm, report.html, report.json, series, struc")
    registration, structures = (pydicom.dcmread(folder / f"{name}.dcm") for name in ("registration", "structures"))
    (moved,) = [one for one in registration.RegistrationSequence if one.FrameOfReferenceUID == exports.MR_FRAME]
    matrix = np.reshape(
        moved.MatrixRegistrationSequence[0].MatrixSequence[0].FrameOfReferenceTransformationMatrix, (4, 4)
    )
    on_ct, on_mr = heads.MOVED.landmarks()
    assert np.linalg.norm(map_points(matrix.astype(float), on_mr) - on_ct, axis=1).mean() < 1.2
    points = np.concatenate(
        [np.reshape(one.ContourData, (-1, 3)) for one in structures.ROIContourSequence[0].ContourSequence]
    )
    assert (points.min(0) + points.max(0)) / 2 == pytest.approx(phantom.TUMOUR_CENTRE, abs=1.5)
    assert structures.StructureSetROISequence[0].ReferencedFrameOfReferenceUID == exports.CT_FRAME
    assert len(list((folder / "series").iterdir())) == ct.GetImageData().GetDimensions()[2]
    page = (folder / "report.html").read_text("utf-8")
    for words in ("&lt;i&gt;Physics", "Outlining", "1: aligned in the region", "Through the target", "<td>tumour"):
        assert words in page
    assert exports.PATIENT_ID not in page + (folder / "report.json").read_text("utf-8")

    user.ui.identifies.checked = True
    user.do("save_report", tmp_path / "named")
    assert (exports.PATIENT_ID if host.IS_DESKTOP else "2: MR") in (tmp_path / "named/report.html").read_text("utf-8")


def test_a_volume_that_was_moved_after_loading_is_not_exported_as_dicom(user, tmp_path, monkeypatch):
    mr = open_dicom(user, tmp_path, monkeypatch)[1]
    mr.SetOrigin(np.add(mr.GetOrigin(), (4, 0, 0)).tolist())
    user.do("apply")
    user.do("export_all", tmp_path / "out")
    assert "not where its DICOM files put it" in user.ui.status.text
    assert not (tmp_path / "out").exists()


def test_replanning_is_guided_by_one_contour_and_exports_overlapping_contours_and_a_dose(user, tmp_path):
    user.open_pair(heads.WARPED, "general", ("ct", "ct"))
    tissues = phantom.TUMOUR, phantom.EYES, phantom.VENTRICLES
    planned = scenes.add_segmentation(heads.WARPED, heads.WARPED.grid((1.5,) * 3), "Plan", tissues)
    redrawn = scenes.add_segmentation(heads.STILL, heads.STILL.grid((1.5,) * 3), "Today", tissues[:2])
    user.select(fixed_contours=redrawn, moving_contours=planned)
    user.choose("guiding", "tumour")
    user.do("apply")
    grid = heads.WARPED.grid((4.0,) * 3)
    gray = 60 * np.exp(
        -((np.linalg.norm(heads.WARPED.unmoved(grid.points()) - phantom.TUMOUR_CENTRE, axis=-1) / 30) ** 2)
    )
    (dose := scenes.add_volume(Image(gray, grid), "Doe^Jane dose")).SetAttribute("DicomRtImport.DoseVolume", "1")
    for node in (planned, dose, scenes.add_points(heads.WARPED.landmarks(3)[1])):
        user.ui.exported.check(node)
    user.do("export_all", tmp_path)

    (folder,) = tmp_path.glob("registration-*")
    rows = {row["name"]: row for row in json.loads((folder / "report.json").read_text())["figures"]["structures"]}
    assert [(name, "dice" in row, "is_guiding" in row) for name, row in rows.items()] == [
        ("tumour", True, True), ("eyes", True, False), ("ventricles", False, False)
    ]  # fmt: skip
    assert rows["tumour"]["dice"] > 0.92
    assert 0.5 < rows["ventricles"]["jacobian_range"][0] < 1.1
    assert sitk.ReadImage(folder / "dose.nrrd").EvaluateAtPhysicalPoint(phantom.TUMOUR_CENTRE.tolist()) > 58
    marks = json.loads((folder / "points.mrk.json").read_text())["markups"][0]["controlPoints"]
    assert np.array([one["position"] for one in marks]) == pytest.approx(heads.WARPED.landmarks(3)[0], abs=2.5)
    assert heads.error_mm(heads.through(sitk.ReadTransform(folder / "transform.h5")), heads.WARPED) < 2

    user.ui.exported.check(redrawn)
    user.press("export_all", tmp_path)
    assert "already on the fixed scan" in user.ui.status.text


@pytest.mark.parametrize(("button", "key"), [("ignore_place", "ignored"), ("hold_place", "held")])
def test_a_place_to_distrust_is_shown_and_corrected_from_the_list(user, button, key):
    image, nodes = heads.scan(heads.STILL, "t1", (2.0, 2.0, 2.0)), {}
    for role, radius_mm in (("fixed", 8), ("moving", 13)):
        values = np.where(np.linalg.norm(image.grid.points() - SITE, axis=-1) < radius_mm, 900, image.values)
        noise = np.random.default_rng(radius_mm).normal(0, 6, values.shape)
        nodes[role] = scenes.add_volume(Image(values + noise, image.grid), role)
    user.select(**nodes)
    user.do("apply")
    assert user.ui.places.count == 1
    assert not user.ui.ignore_place.enabled
    user.ui.places.currentRow = 0
    view = user.app.logic.GetSliceLogicByLayoutName("Red").GetSliceNode()
    assert slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3] * (-1, -1, 1) == pytest.approx(SITE, abs=3)
    assert "no counterpart" in user.ui.place_reason.text
    user.do(button)
    assert user.node(key).GetSegmentation().GetNumberOfSegments() == 1
    assert ("ignore" if key == "ignored" else "rigid") in user.ui.figures.text
    grown_ml = (slicer.util.arrayFromVolume(user.node("warped")) > 880).sum() * 0.008
    assert grown_ml == pytest.approx(4 / 3 * np.pi * 1.3**3, rel=0.25)


def test_a_nudge_moves_the_scan_as_it_is_shown_and_is_kept_without_registering(user):
    user.open_pair()
    user.do("apply")
    user.press("accept_result")
    points, node = heads.STILL.landmarks()[0], user.node("transform")
    before, warped = scenes.to_moving(node)(points), slicer.util.arrayFromVolume(user.node("warped")).copy()
    user.ui.nudge_mm.value = 2.0
    user.press("nudge_left")
    assert scenes.to_moving(node)(points + (2, 0, 0)) == pytest.approx(before, abs=1e-6)
    assert user.ui.verdict.text.startswith("Not")
    assert "no longer match" in user.ui.doubts.text
    user.do("keep_correction")
    assert scenes.to_moving(node)(points + (2, 0, 0)) == pytest.approx(before, abs=1e-6)
    assert not user.ui.doubts.visible
    assert (slicer.util.arrayFromVolume(user.node("warped")) != warped).mean() > 0.3
    assert (user.ui.run_b.currentText, "correction by hand" in user.ui.figures.text) == ("2: corrected by hand", True)

    kept = scenes.to_moving(node)(points)
    user.press("nudge_superior")
    assert user.ui.correction.text.startswith("Moved by 2.0 mm")
    user.do("undo_correction")
    assert scenes.to_moving(node)(points) == pytest.approx(kept)

    user.ui.nudge_degrees.value = 3.0
    user.press("nudge_roll")
    turn = np.linalg.lstsq(*(one - one.mean(0) for one in (before, scenes.to_moving(node)(points))))[0]
    assert np.degrees(np.arccos((np.trace(turn) - 1) / 2)) == pytest.approx(3)
    user.press("drag_result")
    assert node.GetDisplayNode().GetEditorVisibility()
    user.do("keep_correction")
    assert not node.GetDisplayNode().GetEditorVisibility()


def test_check_points_are_placed_in_the_module_and_the_largest_error_counts(user):
    user.open_pair()
    user.do("apply")
    for number, (point, miss_mm) in enumerate(zip(heads.STILL.landmarks(3)[0], (0, 0, 7), strict=True), 1):
        user.press("add_check_pair")
        user.click_in_view(point)
        user.wait_for("Now click")
        assert not user.ui.reason.visible
        user.click_in_view(point + (miss_mm, 0, 0))
        host.run_until(lambda: f"{number} pair" in user.ui.figures.text)  # noqa: B023
    assert "mean 2.33 mm, largest 7.00 mm" in user.ui.figures.text
    assert user.ui.summary.text.startswith("Out of tolerance: Landmark error")
    assert user.ui.run_b.count == 1
    user.panel.checking._tolerances["largest_mm"].value = 8.0
    user.wait()
    assert "raised no doubt" in user.ui.summary.text


def test_the_plain_panel_uses_a_clinicians_words_and_disables_what_does_not_apply(user):
    user.open_pair(heads.WARPED, "general")
    user.do("apply")
    for section in slicer.util.findChildren(user.panel.form, className="ctkCollapsibleButton"):
        section.collapsed = False
    user.ui.steer_section.collapsed = False
    shown = [
        one
        for kind in ("QLabel", "QPushButton", "QCheckBox")
        for one in slicer.util.findChildren(user.panel.form, className=kind)
    ]
    words = [one.text for one in shown if one.visible and "<img" not in one.text]
    words += [box.itemText(n) for box in (user.ui.preset, user.ui.group_task) for n in range(box.count)]
    jargon = r"(?i)caution|prior|label(s|ling)\b(?!:)|polish|truncation|congeal|classic|wheel|residual"
    assert not [text for text in words if re.search(jargon, text)]
    editors = user.panel.tuning.editors
    assert [editors[key].visible for key in ("model", "deformable.reach_mm", "caution")] == [True, True, False]
    assert "reaching 16 mm" in user.ui.label_space.text
    user.ui.advanced.checked = True
    assert (editors["caution"].visible, user.ui.layers.enabled, user.ui.rigid.enabled) == (True, False, True)
    user.choose_preset("fusion")
    assert not (editors["stiffness"].enabled or user.ui.rigid.enabled or user.ui.label_picture.visible)
