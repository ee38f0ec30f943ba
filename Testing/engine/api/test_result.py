"""Saving loses nothing: neither an earlier file, nor one of the user's, nor a doubt."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import commands
import exports
import heads
import mrfreg
from mrfreg.runtime.folders import scratch_in

SCAN = heads.scan(heads.STILL, "ct", (4.0, 4.0, 4.0))
POINT = np.zeros((1, 3))
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")


@pytest.fixture(scope="module")
def result():
    return heads.register(SCAN, heads.scan(heads.MOVED, "t1", (4.0, 4.0, 4.0)), "fusion")


def evaluate(result, transform):
    return mrfreg.evaluate(*map(heads.itk, result.images), transform)


@on_posix
@pytest.mark.parametrize("share", [0.1, 0.999])
@pytest.mark.parametrize("name", ["out.nii.gz", "out.nii", "out.nrrd", "out.mha"])
def test_a_full_disk_leaves_the_earlier_file(tmp_path, name, share):
    sitk.WriteTransform(exports.IDENTITY, tmp_path / "t.tfm")
    scan = heads.save(SCAN, tmp_path / "in.nrrd")
    earlier = mrfreg.apply(exports.IDENTITY, scan, scan, output=tmp_path / name).read_bytes()
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({int(share * len(earlier))},) * 2)"
    done = commands.mrfreg("apply", "t.tfm", scan, "--reference", scan, "-o", name, cwd=tmp_path, before=limit)
    assert (done.returncode, "free space" in done.stderr) == (2, True)
    assert (tmp_path / name).read_bytes() == earlier


@on_posix
def test_a_full_disk_leaves_no_transform(tmp_path):
    scan = heads.save(SCAN, tmp_path / "in.nrrd")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"
    words = scan, scan, "-o", tmp_path / "out", "--preset", "fusion", "--write", "transform"
    done = commands.mrfreg("register", *words, before=limit)
    assert (done.returncode, "could not be written" in done.stderr, list(tmp_path.iterdir())) == (2, True, [scan])


def test_a_killed_runs_scratch_folder_is_cleared_and_a_living_ones_is_not(result, tmp_path):
    code = "import os; from mrfreg.runtime.folders import Path, scratch_in\nwith scratch_in(Path()): os._exit(1)"
    commands.python(code, cwd=tmp_path)
    assert len(list(tmp_path.glob(".mrfreg-*"))) == 1
    with scratch_in(tmp_path) as living:
        result.save(tmp_path, ["transform"])
        assert list(tmp_path.glob(".mrfreg-*")) == [living.parent]


def test_only_our_own_files_are_replaced(result, tmp_path):
    result.save(tmp_path, "transform,inverse")
    (tmp_path / "jacobian.nrrd").write_text("mine")
    with pytest.warns(mrfreg.Notice, match="jacobian.nrrd is left"):
        assert [path.name for path in result.save(tmp_path, "transform")] == ["transform.h5", "inverse.nrrd"]
    (tmp_path / "inverse.nrrd").write_text("mine")
    for name in ("jacobian", "inverse"):
        with pytest.raises(mrfreg.InputError, match="did not write"):
            result.save(tmp_path, name)
        assert (tmp_path / f"{name}.nrrd").read_text() == "mine"


def test_the_demo_leaves_a_users_scan(tmp_path):
    (tmp_path / "ct.nii.gz").write_text("mine")
    assert commands.mrfreg("demo", "-o", tmp_path).returncode == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_released_folder_is_renewed(result, tmp_path):
    folder = commands.ROOT / "Testing/stored/version-1/pair"
    shutil.copytree(folder, tmp_path / "pair", copy_function=shutil.copyfile)
    result.save(tmp_path / "pair", "transform")
    assert json.loads((tmp_path / "pair/report.json").read_text())["transform_digest"] == result.mapping.digest()


def test_a_doubt_travels_with_the_transform(result, tmp_path):
    replace(result, doubts=("Unsure.",)).save(tmp_path / "out", "transform,displacement")
    alone = shutil.copyfile(tmp_path / "out/transform.h5", tmp_path / "alone.h5")
    assert heads.through(sitk.ReadTransform(alone))(POINT) == pytest.approx(result.to_moving(POINT))
    evaluate(result, exports.IDENTITY).save(tmp_path / "out", "report")
    for path in (alone, tmp_path / "out/displacement.nrrd"):
        with pytest.warns(mrfreg.DoubtfulResult, match="Unsure"):
            mrfreg.apply(path, POINT)


@pytest.mark.parametrize("report_folder", ["out", "elsewhere"])
def test_a_rejection_travels_until_it_is_withdrawn(result, tmp_path, report_folder, recwarn):
    result.save(tmp_path / "out", "transform,displacement")
    transform = tmp_path / "out/transform.h5"
    evaluate(result, transform).judged(False, "Skull base").save(tmp_path / report_folder, "report")
    evaluate(result, transform).save(tmp_path / "out", "report")
    assert json.loads((tmp_path / "out/report.json").read_text())["verdict"]["comment"] == "Skull base"
    with pytest.warns(mrfreg.DoubtfulResult, match="rejected"):
        mrfreg.apply(tmp_path / "out/displacement.nrrd", POINT)
    evaluate(result, transform).judged(True).save(tmp_path / report_folder, "report")
    mrfreg.apply(transform, POINT)
    assert not recwarn
