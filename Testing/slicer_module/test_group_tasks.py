"""The Groups section, driven through the panel."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import heads
import planes
import scenes
import stacks
from mrfreg import InputError, phantom
from mrfreg.image.grid import Image
from mrfreg.io.images import read_image

pytestmark = pytest.mark.panel


def shifted(number):
    return lambda points: planes.turn(points, 5 * number) + (4 * number, -3 * number, 0)


def add_planes(user, numbers):
    nodes = [scenes.add_volume(planes.plane(to_unmoved=shifted(n), seed=n + 9), f"Scan {n}") for n in numbers]
    for node in nodes:
        user.ui.group_volumes.check(node)
    return nodes


def untick(user):
    for node in user.ui.group_volumes.checkedNodes():
        user.ui.group_volumes.uncheck(node)


def tissues(number):
    return planes.Mapped(shifted(number)).tissues(planes.GRID)


def off_mm(transform, number):
    return np.linalg.norm(shifted(number)(scenes.to_moving(transform)(planes.HEAD)) - planes.HEAD, axis=1).mean()


def test_a_group_congeals_and_a_later_scan_joins(user):
    user.press("run_group")
    assert "Choose the volumes" in user.ui.status.text
    add_planes(user, (-1, 0, 1))
    view = user.app.scene.GetNodeByID("vtkMRMLSliceNodeRed")
    view.SetSliceOffset(500)
    user.press("run_group")
    user.set("stiffness", 2.0)  # nothing to do with this task
    user.wait()
    assert all(off_mm(slicer.util.getNode(f"Scan {n} to group"), n) < 0.7 for n in (-1, 0, 1))
    assert user.shown() == [slicer.util.getNode("Group mean"), None]
    assert view.GetSliceOffset() == pytest.approx(planes.GRID.centre[2], abs=1)
    assert slicer.util.getNode("Outlier scores").GetCellText(2, 0) == "Scan 1"
    assert not user.ui.group_doubts.visible

    untick(user)
    add_planes(user, [3])
    user.choose("group_task", "Add")
    user.select(group_template=slicer.util.getNode("Group template"))
    user.do("run_group")
    assert off_mm(slicer.util.getNode("Scan 3 to group"), 3) < 0.7


def test_an_atlas_from_segmentations_segments_a_new_scan(user, tmp_path):
    user.choose("group_task", "Build")
    add_planes(user, (-1, 0, 1))
    kinds = [int(value) for value in np.argsort(-np.bincount(tissues(0).values.ravel()))[:3] if value]
    for number in (1, -1, 0):  # in another order than the volumes, and with the segments in differing orders
        user.press("run_group", tmp_path / "atlas")
        assert "has no labels" in user.ui.status.text
        drawn = kinds[::-1] if number else kinds
        user.ui.group_labels.check(
            scenes.add_segmentation(planes.Mapped(shifted(number)), planes.GRID, f"Scan {number} labels", drawn)
        )
    user.do("run_group", tmp_path / "atlas")
    assert "The atlas was saved" in user.ui.status.text

    untick(user)
    add_planes(user, [2])
    user.choose("group_task", "Segment")
    user.do("run_group", tmp_path / "atlas")
    from MRFRegistrationLib.nodes import labels

    names = {kind: phantom.TISSUES[kind] for kind in kinds}
    found = labels.seen(slicer.util.getNode("Scan 2 segmentation"), names, planes.GRID)
    assert stacks.dice(found.values, tissues(2).values) > 0.9


def test_stations_are_stitched(user):
    volume, cuts = heads.itk(heads.scan(heads.STILL, "t1")), [(0, 38), (22, 60)]
    parts = stacks.stations(volume, cuts)
    for part in parts:
        user.ui.group_volumes.check(scenes.add_volume(read_image(part, "station"), "Station"))
    user.choose("group_task", "Stitch")
    user.do("run_group")
    from MRFRegistrationLib.nodes import volumes

    found, plain = stacks.overlap_errors(volume, parts, cuts, heads.itk(volumes.seen(slicer.util.getNode("Stitched"))))
    assert found < 0.7 * plain


def test_a_sequence_gives_sequences_of_transforms_and_contours(user):
    sequence, browser = scenes.add("Sequence", "Cine"), scenes.add("SequenceBrowser")
    noise = Image(np.random.default_rng(0).random(planes.GRID.shape).astype(np.float32), planes.GRID)
    for number, image in enumerate([*(planes.plane(to_unmoved=shifted(n), seed=n) for n in range(3)), noise]):
        sequence.SetDataNodeAtValue(frame := scenes.add_volume(image, "frame"), f"{0.1 * number:.1f}")
        slicer.mrmlScene.RemoveNode(frame)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    user.choose("group_task", "Register a sequence")
    user.select(group_sequence=sequence, group_contours=scenes.add_volume(tissues(1), "Drawn", "LabelMapVolume"))
    user.ui.group_drawn_on.value = 1
    user.do("run_group")
    transforms, carried = slicer.util.getNodesByClass("vtkMRMLSequenceNode")[1:]
    assert off_mm(transforms.GetDataNodeAtValue("0.2"), 2) < 0.7
    assert np.mean(slicer.util.arrayFromVolume(carried.GetNthDataNode(2)) == tissues(2).values) > 0.95
    assert browser.IsSynchronizedSequenceNode(transforms)
    assert user.ui.group_doubts.text.startswith("Doubtful. Frame 3: ")


def test_overlapping_segments_of_one_name_come_back_as_they_were(app):
    from MRFRegistrationLib.nodes import labels, segments

    node, copy = scenes.add_segmentation(heads.STILL, planes.GRID, "Drawn", (3, 4, 3)), scenes.add("Segmentation")
    image, split = labels.combined(node, planes.GRID)
    split(copy, image)
    assert segments.names(copy) == segments.names(node)
    assert [*map(segments.volume_ml, segments.seen(copy).values())] == [
        *map(segments.volume_ml, segments.seen(node).values())
    ]


def test_labels_pair_with_whole_names_only(app):
    from MRFRegistrationLib.nodes import labels

    scans = [scenes.add("ScalarVolume", name) for name in ("Case1", "Case1_2")]
    maps = [scenes.add("LabelMapVolume", name) for name in ("Case1_2-label", "Case1-label", "Case10-label")]
    assert labels.partners(scans, maps[:2]) == maps[1::-1]
    with pytest.raises(InputError, match="Case10-label"):
        labels.partners(scans, maps[::2])


def test_a_batch_runs_and_can_be_cancelled(user, tmp_path):
    for number in (0, 1):
        sitk.WriteImage(heads.itk(planes.plane(to_unmoved=shifted(number))), tmp_path / f"{number}.nrrd")
    (tmp_path / "pairs.csv").write_text("fixed,moving\n0.nrrd,1.nrrd\n0.nrrd,gone.nrrd\n")
    user.choose("group_task", "Run a table")
    user.press("run_group", tmp_path / "pairs.csv", tmp_path / "out")
    user.press("cancel")
    assert "Cancelled" in user.ui.status.text
    user.do("run_group", tmp_path / "pairs.csv", tmp_path / "out")
    assert "1 of 2 pairs look sound" in user.ui.status.text
    assert "1 failed" in user.ui.group_doubts.text
    assert (tmp_path / "out/001/transform.h5").is_file()
