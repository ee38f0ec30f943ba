import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import heads
import mrfreg
import planes
import stacks
from commands import mrfreg as command
from mrfreg import phantom
from planes import saved, subject


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("atlas")
    images, labels = zip(*map(subject, range(4)), strict=True)
    lists = "--images", *saved(images, folder / "images"), "--labels", *saved(labels, folder / "labels")
    done = command("atlas", "build", *lists, "-o", folder / "atlas", "--name", "1=Skin")
    assert (done.returncode, done.stderr) == (0, "")
    return folder / "atlas"


@pytest.mark.parametrize("method", ["fusion", "statistical"])
def test_an_atlas_segments_a_new_scan_wherever_it_lies(atlas, method, tmp_path):
    image, truth = subject(11)
    for one in (image, truth):
        one.SetOrigin(np.add(one.GetOrigin(), (300, -40, 25)).tolist())
    sitk.WriteImage(sitk.Cast(image, sitk.sitkFloat32) * 1000, tmp_path / "new.nrrd")
    done = command("atlas", "segment", atlas, tmp_path / "new.nrrd", "-o", tmp_path / "labels.nrrd", "--method", method)
    assert (done.returncode, done.stderr) == (0, "")
    assert stacks.dice(truth, sitk.ReadImage(tmp_path / "labels.nrrd")) > 0.88


def test_an_atlas_doubts_another_contrast_and_names_no_patient(atlas):
    with pytest.warns(mrfreg.DoubtfulResult):
        result = mrfreg.segment(atlas, heads.itk(planes.plane("ct")))
    assert result.names[1] == "Skin"
    assert not any("Doe" in path.name or (path.is_file() and b"Doe0" in path.read_bytes()) for path in atlas.rglob("*"))


def test_a_newer_or_damaged_atlas_is_refused(atlas, tmp_path):
    index = json.loads(
        (shutil.copytree(atlas, tmp_path / "copy", copy_function=shutil.copyfile) / "atlas.json").read_text()
    )
    for change, words in (
        ({"format_version": 2}, "newer release"),
        ({"labels": 3}, "damaged"),
        ({"scans": 0}, "without"),
    ):
        (tmp_path / "copy/atlas.json").write_text(json.dumps(index | change))
        with pytest.raises(mrfreg.InputError, match=words):
            mrfreg.segment(tmp_path / "copy", subject(0)[0], method="fusion")


def test_training_lists_that_do_not_pair_up_are_refused(atlas, tmp_path):
    images, labels = (sorted((atlas.parent / name).iterdir()) for name in ("images", "labels"))
    for lists, words in (((images, labels[::-1]), "same order"), ((images, labels[:3]), "pair up")):
        with pytest.raises(mrfreg.InputError, match=words):
            mrfreg.build_atlas(*lists, tmp_path / "new")
    with pytest.raises(mrfreg.InputError, match="not empty"):
        mrfreg.build_atlas(images, labels, atlas)


def test_labels_of_another_scan_are_noticed(tmp_path):
    images, labels = (list(part) for part in zip(*map(subject, range(4)), strict=True))
    spots = [one == phantom.TUMOUR for one in labels]
    with pytest.warns(mrfreg.DoubtfulResult, match="Image 4: Its labels"):
        mrfreg.build_atlas(images, [*spots[:3], sitk.CyclicShift(spots[3], (25, 0, 0))], tmp_path / "a", processes=1)
    images[0], labels[0] = images[0][2:], labels[0][2:]
    with pytest.raises(mrfreg.InputError, match="grid of another image"):
        mrfreg.build_atlas(images, labels[::-1], tmp_path / "b")
