import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import exports
import heads
import mrfreg
from mrfreg import InputError
from mrfreg.image.grid import map_points
from mrfreg.io.transforms import read_transform
from mrfreg.phantom import rigid_motion

VOLUME = heads.scan(heads.STILL, "ct", (6.0, 6.0, 6.0))


def test_an_image_is_no_transform(tmp_path):
    with pytest.raises(InputError, match="ordinary image"):
        read_transform(heads.save(VOLUME, tmp_path / "a.nrrd"))


POINTS = np.random.default_rng(0).uniform(-25, 25, (40, 3))
LATTICE = [10, 10, 10, -90, -90, -90, 20, 20, 20, *np.eye(3).ravel()]
AFFINE = sitk.AffineTransform([1.1, 0.2, 0, -0.1, 0.9, 0.1, 0, 0.05, 1], (4, -3, 2))


def warp(kind, seed):
    transform = sitk.BSplineTransform(3) if kind == "spline" else sitk.DisplacementFieldTransform(3)
    transform.SetFixedParameters(LATTICE)
    transform.SetParameters(np.random.default_rng(seed).normal(0, 2, 3000).tolist())
    return transform


def assert_is(transform, function):
    moved = function(POINTS)
    assert transform.to_moving(POINTS) == pytest.approx(moved, abs=2e-3)
    assert transform.to_fixed(moved) == pytest.approx(POINTS, abs=2e-3)


@pytest.mark.parametrize(
    "order", ["spline", "spline affine", "affine field affine", "field affine spline", "field field"]
)
@pytest.mark.parametrize("suffix", ["h5", "tfm"])
def test_composites_in_any_order_map_points_and_images_as_itk_does(tmp_path, order, suffix):
    whole = sitk.CompositeTransform(
        [AFFINE if kind == "affine" else warp(kind, n) for n, kind in enumerate(order.split())]
    )
    sitk.WriteTransform(whole, tmp_path / f"t.{suffix}")
    assert_is(read_transform(tmp_path / f"t.{suffix}"), heads.through(whole))
    source, reference = sitk.Cast(heads.itk(VOLUME), sitk.sitkFloat32), heads.itk(VOLUME)[11:19, 14:22, 11:19]
    found = mrfreg.apply(tmp_path / f"t.{suffix}", source, reference)
    assert np.abs(sitk.GetArrayFromImage(found - sitk.Resample(source, reference, whole))).max() < 0.5


@pytest.mark.parametrize("kind", ["spline", "field"])
@pytest.mark.parametrize("suffix", ["h5", "tfm"])
def test_a_warp_that_slicer_saved_inverted(tmp_path, kind, suffix):
    path, stored = tmp_path / f"t.{suffix}", warp(kind, 0)
    sitk.WriteTransform(sitk.CompositeTransform([AFFINE, stored]), path)
    name = f"{stored.GetName()}_double_3_3"
    if suffix == "tfm":
        path.write_text(path.read_text().replace(name, f"Inverse{name}"))
    else:
        with h5py.File(path, "r+") as file:
            file["TransformGroup/2/TransformType"][0] = f"Inverse{name}"
    found = read_transform(path).to_moving(heads.through(stored)(POINTS))
    assert found == pytest.approx(heads.through(AFFINE)(POINTS), abs=2e-3)


def test_an_old_spline_is_added_to_its_bulk_transform(tmp_path):
    sitk.WriteTransform(sitk.CompositeTransform([spline := warp("spline", 0), AFFINE]), path := tmp_path / "t.tfm")
    text = path.read_text().replace("Transform: CompositeTransform_double_3_3\n", "")
    path.write_text(text.replace("BSplineTransform", "BSplineDeformableTransform"))
    assert_is(read_transform(path), lambda p: heads.through(AFFINE)(p) + heads.through(spline)(p) - p)


def test_a_modeling_field_leads_the_other_way(tmp_path):
    (field := (stored := warp("field", 0)).GetDisplacementField()).SetMetaData("displacement field type", "modeling")
    sitk.WriteImage(field, tmp_path / "t.nrrd")
    assert mrfreg.apply(tmp_path / "t.nrrd", POINTS) == pytest.approx(heads.through(stored)(POINTS), abs=1e-3)


def test_a_deformable_registration_with_both_matrices_and_undefined_vectors(tmp_path):
    before, after, shift = rigid_motion((0, 0, 20), (1, 2, 3)), rigid_motion((10, 0, 0), (4, 0, 0)), (5, -3, 2)
    vectors = np.tile(np.float32(shift), (4, 4, 4, 1))
    vectors[0, 0] = np.nan
    grid = exports.item(
        ImagePositionPatient=[-30] * 3, ImageOrientationPatient=[1, 0, 0, 0, 1, 0], GridDimensions=[4] * 3,
        GridResolution=[20.0] * 3, VectorGridData=vectors.tobytes(),
    )  # fmt: skip
    entry = exports.item(SourceFrameOfReferenceUID=exports.MR_FRAME, DeformableRegistrationGridSequence=[grid])
    for when, matrix in (("Pre", before), ("Post", after)):
        stored = exports.item(FrameOfReferenceTransformationMatrix=exports.decimals(matrix))
        setattr(entry, f"{when}DeformationMatrixRegistrationSequence", [stored])
    path = exports.save(exports.dataset("REG", DeformableRegistrationSequence=[entry]), tmp_path / "REG")
    assert_is(read_transform(path), lambda points: map_points(after, map_points(before, points) + shift))


SHIFT = "Transform: TranslationTransform_double_3_3\nParameters: 1 2 3\nFixedParameters:\n"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.tfm", "#Insight Transform File V1.0\n" + SHIFT * 3, "3 separate transforms"),
        ("a.tfm", "Transform: ThinPlateSplineKernelTransform_double_3_3\n", "thin-plate"),
        ("a.txt", '(Transform "EulerTransform")\n', "elastix.*transformix"),
        ("a.mat", "1 0 0 5\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "bare matrix"),
        ("a.lta", "type = 1\n", "FreeSurfer.*lta_convert"),
    ],
)
def test_a_transform_that_is_not_read_is_refused_by_name(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_transform(tmp_path / name)


def test_a_niftyreg_field_is_not_taken_for_itks(tmp_path):
    file = nibabel.Nifti1Image(np.ones((4, 4, 4, 1, 3), np.float32), np.eye(4))
    file.header.set_intent("vector", name="NREG_TRANS")
    nibabel.save(file, tmp_path / "a.nii")
    with pytest.raises(InputError, match="NiftyReg"):
        read_transform(tmp_path / "a.nii")
