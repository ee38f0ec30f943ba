"""What the released version 1 saved still opens whole. Testing/stored/README.md says how the files were made."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import heads
import mrfreg
import stacks
from commands import ROOT
from mrfreg.config import presets

EXPECTED = json.loads((ROOT / "Testing/stored/version-1/expected.json").read_text())
POINTS = np.array(EXPECTED["fixed_points"])


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(ROOT / "Testing/stored/version-1", tmp_path / "v1", copy_function=shutil.copyfile)
    )


def stored(name):
    with open(name, encoding="utf-8") as stream:
        return json.load(stream)


@pytest.mark.parametrize("name", ["preset.json", "pair/report.json"])
def test_every_setting_of_a_preset_or_report_is_kept(name):
    assert presets.load(name).as_dict().items() >= stored(name)["settings"].items()


def test_a_transform_is_still_tied_to_its_report():
    result, report = mrfreg.evaluate("scans/0.nrrd", "scans/1.nrrd", "pair/transform.h5"), stored("pair/report.json")
    assert result.to_moving(POINTS) == pytest.approx(np.array(EXPECTED["pair"]), abs=1e-3)
    assert result.report().transform_digest == report["transform_digest"]
    assert result.settings.as_dict().items() >= report["settings"].items()


@pytest.mark.filterwarnings("ignore::mrfreg.DoubtfulResult")  # the slices are so coarse that a second pose fits
def test_a_prior_guides_as_it_did():
    """From the pose that the release found. On these slices several poses tie, and the prior has no part in that."""
    start, settings = sitk.Euler2DTransform((0, 0), 0.054, (5.56, -3.46)), {"linear.model": "none"}
    result = mrfreg.register(
        "scans/0.nrrd", "scans/3.nrrd", "preset.json", prior="prior.npz", initial=start, settings=settings
    )
    assert result.to_moving(POINTS) == pytest.approx(np.array(EXPECTED["with_prior"]), abs=0.5)
    assert result.figures["guided_by"] == ["a start", "a learned prior"]


def test_a_group_keeps_its_members_and_takes_another():
    before = stored("group/group.json")
    joined = mrfreg.join_group("group", ["scans/3.nrrd"])
    assert (joined.first_number, joined.doubts) == (5, ())
    assert np.linalg.norm(heads.through(joined.transforms[0])(POINTS) - POINTS, axis=1).max() < 12
    after = stored("group/group.json")
    assert (after["members"][:4], after["doubtful"]) == (before["members"], before["doubtful"])


@pytest.mark.parametrize("method", ["fusion", "statistical"])
def test_an_atlas_segments(method):
    segmented = mrfreg.segment("atlas", "scans/0.nrrd", method=method)
    assert segmented.names[8] == "tumour"
    assert stacks.dice(sitk.ReadImage("scans/0-labels.nrrd"), segmented.labels) > 0.6


@pytest.mark.parametrize(
    ("transform", "doubt"),
    [
        ("group/transforms/noise.h5", "unlike the rest"),
        ("sequence/transforms/2.h5", "do not line up"),
        ("radiographs/transform.h5", "along the beam"),
    ],
)
def test_a_folders_doubts_follow_its_transforms(transform, doubt):
    with pytest.warns(mrfreg.DoubtfulResult, match=doubt):
        mrfreg.apply(transform, POINTS)


def test_a_batch_resumes_without_redoing_its_pair(tmp_path):
    written = (tmp_path / "v1/batch/first/transform.h5").stat().st_mtime_ns
    (entry,) = mrfreg.batch("pairs.csv", "batch", "fusion", write=["transform"], processes=1)
    assert (entry.status, entry.shift_mm) == ("sound", stored("batch/first/batch.json")["entry"]["shift_mm"])
    assert (tmp_path / "v1/batch/first/transform.h5").stat().st_mtime_ns == written
