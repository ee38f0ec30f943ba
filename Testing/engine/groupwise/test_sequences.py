import gc

import numpy as np
import pytest
import SimpleITK as sitk

import heads
import mrfreg
import planes
import stacks
from commands import mrfreg as command
from mrfreg.groupwise.image_lists import read_frames
from planes import subject

PLANE = heads.itk(planes.plane())[:, :, 0]


NOISE = sitk.GetImageFromArray(np.random.default_rng(0).random((208, 176)))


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
