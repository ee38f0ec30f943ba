"""Carrying never changes what a volume is."""

import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import commands
import exports
import heads
import mrfreg
from exports import IDENTITY, motion
from mrfreg.image.grid import Image
from mrfreg.image.kinds import kind_of_values
from mrfreg.io.itk_objects import to_itk_image

GRID = exports.grid((12, 20, 24), degrees=(12, -7, 30))
RANDOM = np.random.default_rng(0).random(GRID.shape)
HEAD = heads.scan(heads.STILL, "ct", (6.0, 6.0, 6.0))


def carried(values, transform=IDENTITY, onto=GRID, **options):
    reference = to_itk_image(np.zeros(onto.shape, np.uint8), onto)
    return sitk.GetArrayFromImage(mrfreg.apply(transform, to_itk_image(values, GRID), reference, **options))


@pytest.mark.parametrize("interpolation", [None, "cubic"])
@pytest.mark.parametrize(
    "values",
    [
        np.where(RANDOM < 0.5, 0, 700 + 60 * RANDOM).astype(np.uint16),
        np.where(RANDOM < 0.3, -3024, 2000 * RANDOM - 1000).astype(np.int16),
        np.select([RANDOM < 0.2, RANDOM > 0.99], [np.nan, np.inf], 1e9 + RANDOM),
        (2**62 * RANDOM).astype(np.uint64) + np.uint64(1),
        (RANDOM + 1j / RANDOM).astype(np.complex64),
        np.stack([RANDOM, -RANDOM, RANDOM**2], -1),
    ],
)
def test_under_the_identity_anything_comes_back_as_it_was(values, interpolation):
    np.testing.assert_array_equal(carried(values, interpolation=interpolation), values, strict=True)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.hdr", "a.nrrd"])
def test_nan_survives_a_file(tmp_path, name):
    values = np.where(RANDOM < 0.2, np.nan, RANDOM).astype(np.float32)
    path = heads.save(Image(values, GRID), tmp_path / name)
    mrfreg.apply(IDENTITY, path, path, output=tmp_path / "b.nii.gz")
    np.testing.assert_array_equal(np.asanyarray(nibabel.load(tmp_path / "b.nii.gz").dataobj).T, values)


def test_nan_does_not_spread():
    values = np.where(RANDOM < 0.2, np.nan, 5.5)
    found = carried(values, motion((0, 0, 0), GRID.matrix[:3, :3] @ (0.3, 0.3, 0.3)))
    np.testing.assert_allclose(found, values)


@pytest.mark.parametrize(
    ("values", "fill"),
    [
        (60 * RANDOM + 20, 0),  # a dose whose grid ends within the patient
        (600 * np.random.default_rng(0).normal(size=GRID.shape), 0),  # a subtraction
        (np.select([RANDOM < 0.2, RANDOM < 0.6], [-2000, -1000], 40) + (99 * RANDOM).astype(int) % 9, -1000),
    ],
)
def test_beyond_the_input_there_is_air_for_ct_and_otherwise_nothing(values, fill):
    assert set(carried(values, onto=GRID.padded(2))[0].ravel()) == {fill}
    assert set(carried(values, onto=GRID.padded(2), fill=7)[0].ravel()) == {7}


def test_beyond_a_picture_on_white_there_is_white():
    picture = np.pad((200 * RANDOM[:3].T).astype(np.uint8), ((3, 3), (3, 3), (0, 0)), constant_values=255)
    image = sitk.GetImageFromArray(picture, isVector=True)
    assert mrfreg.apply(sitk.TranslationTransform(2, (-9, 0)), image, image)[0, 12] == (255, 255, 255)


def test_thin_labels_are_never_blended():
    labels = np.where(RANDOM < 0.3, 5, 1).astype(np.float32)
    assert set(carried(labels, motion((3, 0, 0), (0.5, 0.4, 0))).ravel()) == {0, 1, 5}
    assert len(set(carried(labels, motion((3, 0, 0), (0.5, 0.4, 0)), interpolation="linear").ravel())) > 100


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (HEAD.values, "ct"),
        (heads.scan(heads.STILL, "t1", (6.0, 6.0, 6.0)).values.astype(np.uint8), "quantity"),
        (np.arange(1000).reshape(10, 10, 10).repeat(5, 0).repeat(5, 1).repeat(5, 2), "labels"),
        (np.pad([[[0.5]]], 40), "quantity"),
    ],
)
def test_what_values_are_taken_for(values, kind):
    assert kind_of_values(values) == kind


def test_a_dicom_mr_with_few_values_is_no_label_map(tmp_path):
    folder = exports.series(tmp_path, (RANDOM > 0.5).astype("<i2") * 100, GRID, "MR")
    assert len(np.unique(sitk.GetArrayFromImage(mrfreg.apply(motion((5, 0, 0), (0, 0, 0)), folder, folder)))) > 50


def test_cubic_is_closer_on_smooth_values_and_invents_no_negative_dose():
    dose = np.maximum(ndimage.gaussian_filter(RANDOM - 0.5, 2), 0) * 1000
    shift = motion((0, 0, 0), GRID.matrix[:3, :3] @ (0.5, 0.4, 0.3))
    true = ndimage.shift(dose, (-0.5, -0.4, -0.3), order=5, mode="nearest")[2:-2, 2:-2, 2:-2]
    linear, cubic = (carried(dose, shift, interpolation=name)[2:-2, 2:-2, 2:-2] for name in ("linear", "cubic"))
    assert np.abs(cubic - true).mean() < 0.5 * np.abs(linear - true).mean()
    assert cubic.min() == 0


def test_vectors_are_refused_under_a_turn():
    with pytest.raises(mrfreg.InputError, match="vectors or tensors"):
        carried(np.stack([RANDOM] * 3, -1), motion((5, 0, 0), (0, 0, 0)))


def test_a_fill_that_the_voxels_cannot_hold_is_refused():
    with pytest.raises(mrfreg.InputError, match="from 0 to 255"):
        carried((255 * RANDOM).astype(np.uint8), fill=-1000)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_grid_that_would_not_fit_in_memory_is_refused_beforehand(tmp_path):
    heads.save(Image(RANDOM, exports.grid(GRID.shape, (0.03, 0.03, 0.03))), tmp_path / "fine.nrrd")
    heads.save(Image(RANDOM, GRID), tmp_path / "coarse.nrrd")
    sitk.WriteTransform(IDENTITY, tmp_path / "t.tfm")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))"
    words = "t.tfm", "fine.nrrd", "--reference", "coarse.nrrd", "--grid", "fine", "-o", "out.nrrd"
    done = commands.mrfreg("apply", *words, cwd=tmp_path, before=limit)
    assert (done.returncode, "GB of memory" in done.stderr) == (2, True)
