"""Congealing, atlases, stitching and sequences, on phantoms with a known truth."""

import gc
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import heads
import mrfreg
import planes
import stacks
from commands import mrfreg as command
from mrfreg.applications import phantom
from mrfreg.applications.groups.shelf import Shelf
from mrfreg.geometry.averages import mean_matrix
from mrfreg.geometry.spline import Spline
from mrfreg.geometry.transform import Transform
from mrfreg.io.frames import read_frames, stems

PLANE = heads.itk(planes.plane())[:, :, 0]
NOISE = sitk.GetImageFromArray(np.random.default_rng(0).random((208, 176)))


def saved(images, folder, suffix=".nii.gz"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"Doe{number}{suffix}" for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        sitk.WriteImage(image, path)
    return paths


def subject(seed):
    """A slice and its labels, under the inverse of `planes.beat`."""
    head = planes.Mapped(planes.beat(seed))
    return heads.itk(head.scan("t1", planes.GRID, seed)), heads.itk(head.tissues(planes.GRID))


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


def test_the_mean_matrix_keeps_rigidity_and_the_mean_log_volume():
    random = np.random.default_rng(0)
    matrices = np.tile(np.eye(4), (9, 1, 1))
    matrices[:, :3, :3] = Rotation.from_rotvec(random.normal(0, 0.5, (9, 3))).as_matrix()
    assert np.allclose(np.linalg.svd(mean_matrix(matrices, np.ones(3))[:3, :3])[1], 1)
    matrices[:, :3] += random.normal(0, 0.1, (9, 3, 4))
    assert np.linalg.slogdet(mean_matrix(matrices, np.ones(3)))[1] == pytest.approx(
        np.linalg.slogdet(matrices)[1].mean()
    )


def test_a_shelf_gives_back_more_than_it_keeps_in_memory():
    values = np.random.default_rng(0).random((12, 3, *planes.GRID.shape), np.float32)
    shelf = Shelf([Transform(), *(Transform(spline=Spline(planes.GRID, one)) for one in values)])
    assert shelf[0].spline is None
    assert np.array_equal([shelf[n].spline.coefficients for n in range(12, 0, -1)], values[::-1])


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
    index = json.loads((shutil.copytree(atlas, tmp_path / "copy") / "atlas.json").read_text())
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


@pytest.mark.parametrize(("axis", "towards"), [(2, (0.8, 0.6, 0)), (1, (0.8, 0, 0.6))])
def test_stitching_finds_direction_and_order_and_undoes_the_distortion(axis, towards, tmp_path):
    volume = heads.itk(heads.scan(heads.STILL, "t1"))
    cuts = np.rint(np.array([(0, 0.45), (0.25, 0.75), (0.55, 1)]) * volume.GetSize()[axis]).astype(int).tolist()
    parts = stacks.stations(volume, cuts, axis, towards=towards)
    paths = saved([parts[2], sitk.DICOMOrient(parts[0], "ASR"), parts[1]], tmp_path)
    assert command("stitch", *paths, "-o", tmp_path / "whole.nrrd").returncode == 0
    whole = sitk.ReadImage(tmp_path / "whole.nrrd")
    found, plain = stacks.overlap_errors(volume, parts, cuts, whole, axis)
    assert whole.GetSize() == volume.GetSize()
    assert found < 0.7 * plain  # resampling voxels this coarse leaves most of that


def test_where_one_station_has_no_data_the_other_counts_alone():
    volume = sitk.Cast(heads.itk(heads.scan(heads.STILL, "t1")), sitk.sitkFloat32)
    holed = volume[:, :, 22:]
    holed[25:35, 30:40, 6:12] = np.nan
    found, true = (
        sitk.GetArrayFromImage(one)[28:34, 30:40, 25:35]
        for one in (mrfreg.stitch([volume[:, :, :38], holed]).image, volume)
    )
    assert found.mean() == pytest.approx(true.mean(), rel=0.03)


def test_labels_of_another_scan_are_noticed(tmp_path):
    images, labels = (list(part) for part in zip(*map(subject, range(4)), strict=True))
    spots = [one == phantom.TUMOUR for one in labels]
    with pytest.warns(mrfreg.DoubtfulResult, match="Image 4: Its labels"):
        mrfreg.build_atlas(images, [*spots[:3], sitk.CyclicShift(spots[3], (25, 0, 0))], tmp_path / "a", processes=1)
    images[0], labels[0] = images[0][2:], labels[0][2:]
    with pytest.raises(mrfreg.InputError, match="grid of another image"):
        mrfreg.build_atlas(images, labels[::-1], tmp_path / "b")


def test_stations_that_do_not_belong_together_are_refused_or_doubted():
    volume = sitk.Cast(heads.itk(heads.scan(heads.STILL, "t1")), sitk.sitkFloat32)
    for stations, words in (([volume[:, :, :20], volume[:, :, 30:]], "do not overlap"), ([volume] * 2, "same stretch")):
        with pytest.raises(mrfreg.InputError, match=words):
            mrfreg.stitch(stations)
    other = sitk.GetImageFromArray(sitk.GetArrayFromImage(volume).transpose(0, 2, 1).reshape(volume.GetSize()[::-1]))
    other.CopyInformation(volume)
    with pytest.warns(mrfreg.DoubtfulResult, match="do not match"):
        mrfreg.stitch([volume[:, :, :35], other[:, :, 25:]])


@pytest.mark.parametrize("reference", ["1", "mean"])
def test_a_4d_file_gives_transforms_and_contours_for_every_frame(reference, tmp_path):
    frames, labels = zip(*map(subject, range(3)), strict=True)
    sitk.WriteImage(sitk.JoinSeries(frames), tmp_path / "cine.nii.gz")
    sitk.WriteImage(labels[2], tmp_path / "drawn.nrrd")
    words = "--reference", reference, "--labels", "drawn.nrrd", "--labels-frame", 2, "--preset", "heart", "--warped"
    done = command("sequence", "cine.nii.gz", "-o", "out", *words, "--processes", 1, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert stacks.dice(labels[0], sitk.ReadImage(tmp_path / "out/labels/0.nii.gz")) > 0.88
    maps = [heads.through(sitk.ReadTransform(tmp_path / f"out/transforms/{n}.h5")) for n in range(3)]
    landed = np.array([planes.beat(n)(to_frame(planes.HEAD)) for n, to_frame in enumerate(maps)])
    assert np.linalg.norm(landed - landed.mean(0), axis=-1).mean() < 0.7
    assert len(list(tmp_path.glob("out/warped/*"))) == 3


def test_doubtful_frames_are_named_and_stay_doubtful(tmp_path):
    with pytest.warns(mrfreg.DoubtfulResult, match="Frame [23]"):
        result = mrfreg.register_sequence([PLANE, PLANE, PLANE * 0, NOISE], tmp_path, model="rigid", processes=1)
    with pytest.warns(mrfreg.DoubtfulResult):
        mrfreg.apply(tmp_path / "transforms/3.h5", np.zeros((1, 3)))
    assert result.doubtful_frames == [2, 3]
    with pytest.raises(mrfreg.InputError, match="no frame 2: the sequence has 2"):
        mrfreg.register_sequence([PLANE, PLANE], reference=2)


@pytest.mark.parametrize(
    ("name", "join"), [("a.nii.gz", sitk.JoinSeries), ("a.nrrd", sitk.JoinSeries), ("a.seq.nrrd", sitk.Compose)]
)
def test_frames_keep_their_oblique_geometry_in_every_format(name, join, tmp_path):
    scan = heads.scan(heads.MOVED, "t1")
    sitk.WriteImage(join([heads.itk(scan) + n for n in range(3)]), tmp_path / name)
    frames = read_frames(tmp_path / name)
    assert len(frames) == 3
    assert np.array_equal(frames[2].values, scan.values + 2)
    assert np.allclose(frames[1].grid.matrix, scan.grid.matrix, atol=1e-3)


@pytest.mark.parametrize("reference", [0, "mean"])
def test_no_frame_waits_for_the_garbage_collector(reference):
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        mrfreg.register_sequence([PLANE] * 3, reference=reference, processes=1)
        gc.collect()
        assert not [kind for one in gc.garbage if (kind := type(one)).__module__.startswith("mrfreg")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
