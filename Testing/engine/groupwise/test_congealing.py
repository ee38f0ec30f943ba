import numpy as np
import pytest
import SimpleITK as sitk

import heads
import mrfreg
import planes
import stacks
from commands import mrfreg as command
from mrfreg.groupwise.image_lists import stems
from planes import saved, subject

PLANE = heads.itk(planes.plane())[:, :, 0]


NOISE = sitk.GetImageFromArray(np.random.default_rng(0).random((208, 176)))


@pytest.mark.parametrize(("scheme", "count"), [("mean", 6), ("mean", 2), ("pairs", 4), ("pairs", 2)])
def test_mixed_contrasts_return_to_one_pose_that_does_not_drift(scheme, count):
    images, maps = stacks.copies(PLANE, count)
    result = mrfreg.congeal(images, model="similarity", scheme=scheme, processes=1)
    scatter, drift = stacks.scatter_and_drift(PLANE, result.transforms, maps)
    assert scatter < 0.5
    assert drift < 1
    assert result.doubts == ()


def test_a_stranger_is_named_and_does_not_spoil_the_rest():
    images, maps = stacks.copies(PLANE, 5, stacks.CONTRASTS[:1])
    with pytest.warns(mrfreg.DoubtfulResult, match="Image 1: "):
        result = mrfreg.congeal([NOISE, *images], model="similarity", processes=1)
    assert result.outlier_scores[0] > 0.8 > 0.3 > max(result.outlier_scores[1:])
    assert all(doubt.startswith("Image 1: ") for doubt in result.doubts)
    scatter, drift = stacks.scatter_and_drift(PLANE, result.transforms[1:], maps)
    assert scatter < 0.5
    assert drift < 2


def test_volumes_far_apart_congeal_rigidly():
    pair = [heads.itk(heads.scan(head, contrast)) for head, contrast in ((heads.STILL, "ct"), (heads.MOVED, "t1"))]
    first, second = mrfreg.congeal(pair, model="rigid", processes=1).transforms
    assert heads.error_mm(heads.through(sitk.CompositeTransform([second, first.GetInverse()])), heads.MOVED) < 1


def test_a_deformable_group_meets_in_the_middle_without_folds():
    images = [subject(seed)[0] for seed in range(4)]
    result = mrfreg.congeal(images, model="bspline", processes=1)
    moved = np.array([heads.through(transform)(planes.HEAD) for transform in result.transforms])
    landed = np.array([planes.beat(seed)(points) for seed, points in enumerate(moved)])
    before = np.array([planes.beat(seed)(planes.HEAD) for seed in range(4)])
    assert landed.std(0).mean() < 0.4 * before.std(0).mean()
    assert np.linalg.norm(moved.mean(0) - planes.HEAD, axis=-1).mean() < 0.3
    assert mrfreg.evaluate(result.mean, images[0], result.transforms[0]).figures["jacobian"]["folded_voxels"] == 0


def test_the_command_writes_a_group_that_a_later_scan_joins(tmp_path):
    images, maps = stacks.copies(PLANE, 5)
    paths, out = saved(images, tmp_path), tmp_path / "group"
    assert command("congeal", *paths[:4], "-o", out, "--model", "similarity").returncode == 0
    before = {path: path.read_bytes() for path in (*out.glob("transforms/*"), out / "mean.nii.gz")}
    assert command("congeal", paths[4], "-o", out, "--join").returncode == 0
    assert all(path.read_bytes() == content for path, content in before.items())
    found = [sitk.ReadTransform(out / f"transforms/Doe{n}.h5") for n in range(5)]
    assert stacks.scatter_and_drift(PLANE, found, maps)[0] < 0.5
    assert len((out / "scores.csv").read_text().splitlines()) == 6
    assert "Doe" not in (out / "scores.csv").read_text() + (out / "group.json").read_text()
    with pytest.raises(mrfreg.InputError, match="already has"):
        mrfreg.join_group(out, paths[:1])
    with pytest.raises(mrfreg.InputError, match="left over from another run"):
        mrfreg.congeal(paths[:2], out)


def test_colliding_stems_get_their_folder_in_front():
    paths = ["a/t1.nii.gz", "b/T1.nrrd", "a/t2.v1.mha", "c/x.nii", "c/x.nii.gz"]
    assert stems(paths) == ["a_t1", "b_T1", "t2.v1", "c_x_4", "c_x_5"]


def test_what_is_no_group_is_refused():
    with pytest.raises(mrfreg.InputError, match="from 2 to"):
        mrfreg.congeal([PLANE])
    with pytest.raises(mrfreg.InputError, match="only one is a single slice"):
        mrfreg.congeal([PLANE, heads.itk(heads.scan(heads.STILL, "ct"))])
    with pytest.raises(mrfreg.InputError, match="2nd image is blank"):
        mrfreg.congeal([PLANE, PLANE * 0])
