import gzip
import struct

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import heads
from mrfreg import InputError, Notice
from mrfreg.io.images import read_image, write_image

VOLUME = heads.scan(heads.STILL, "ct", (6.0, 6.0, 6.0))


PICTURE = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd", "Zoë 头.v2.nii.gz"])
def test_volume_formats_keep_values_and_geometry(tmp_path, name):
    found = read_image(heads.save(VOLUME, tmp_path / name), "scan")
    assert np.array_equal(found.values, VOLUME.values)
    np.testing.assert_allclose(found.grid.matrix, VOLUME.grid.matrix, atol=1e-4)


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_colour_pictures_become_their_luminance(tmp_path, suffix):
    sitk.WriteImage(sitk.GetImageFromArray(PICTURE, isVector=True), str(tmp_path / f"a.{suffix}"))
    found = read_image(tmp_path / f"a.{suffix}", "scan")
    assert found.dimension == 2
    assert np.abs(found.values[0] - PICTURE @ (0.299, 0.587, 0.114)).mean() < (5 if suffix == "jpg" else 1e-3)


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd"])
def test_one_frame_is_a_volume_and_several_are_refused(tmp_path, suffix):
    for count in (1, 3):
        sitk.WriteImage(sitk.JoinSeries([heads.itk(VOLUME)] * count), str(tmp_path / f"{count}.{suffix}"))
    assert np.array_equal(read_image(tmp_path / f"1.{suffix}", "scan").values, VOLUME.values)
    with pytest.raises(InputError, match="series of 3 volumes"):
        read_image(tmp_path / f"3.{suffix}", "scan")


@pytest.mark.parametrize("qform", [0, 1])
def test_a_sheared_nifti_keeps_its_shear(tmp_path, qform):
    data = bytearray(heads.save(VOLUME, tmp_path / "a.nii").read_bytes())
    ras = np.array([[-6, 0, 0, 80], [0, -5.7, 0, 100], [0, 1.9, 6, -90]])
    data[252:256], data[280:328] = struct.pack("<2h", qform, 1), struct.pack("<12f", *ras.ravel())
    (tmp_path / "a.nii").write_bytes(data)
    found = read_image(tmp_path / "a.nii", "scan")
    np.testing.assert_allclose(found.grid.matrix[:3, [2, 1, 0, 3]], ras * [[-1], [-1], [1]], atol=1e-4)
    with pytest.raises(InputError, match="sheared"):
        write_image(heads.itk(found), tmp_path / "b.nii.gz")


@pytest.mark.parametrize("kept", [0.0, 0.5, 0.97])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha", "mhd", "hdr", "png", "jpg", "tif"])
def test_a_cut_off_file_is_refused(tmp_path, suffix, compressed, kept):
    image = sitk.GetImageFromArray(PICTURE, isVector=True) if suffix in ("png", "jpg", "tif") else heads.itk(VOLUME)
    sitk.WriteImage(image, str(tmp_path / f"a.{suffix}"), compressed)
    largest = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: int(kept * largest.stat().st_size)])
    with pytest.raises(InputError, match="cut off"):
        read_image(tmp_path / f"a.{suffix}", "scan")


def test_a_whole_archive_of_a_cut_off_file_is_refused(tmp_path):
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(heads.save(VOLUME, tmp_path / "a.nii").read_bytes()[:-500]))
    with pytest.raises(InputError, match="cut off"):
        read_image(tmp_path / "a.nii.gz", "scan")


def test_an_enormous_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"
    )
    with pytest.raises(InputError, match="past the limit"):
        read_image(tmp_path / "a.nrrd", "scan")


@pytest.mark.parametrize(("name", "writer"), [("a.mgz", nibabel.MGHImage), ("a.nii.gz", nibabel.Nifti2Image)])
def test_formats_that_itk_lacks(tmp_path, name, writer):
    ras = np.diag([-1, -1, 1, 1]) @ VOLUME.grid.matrix[:, [2, 1, 0, 3]]
    nibabel.save(writer(VOLUME.values.T.astype(np.float32), ras), tmp_path / name)
    found = read_image(tmp_path / name, "scan")
    assert np.array_equal(found.values, VOLUME.values)
    assert found.grid.matches(VOLUME.grid)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:9000])
    with pytest.raises(InputError, match="cut off"):
        read_image(tmp_path / name, "scan")


@pytest.mark.parametrize(("unit", "mm"), [("microns", 1e-3), ("\N{MICRO SIGN}m", 1e-3), ("cm", 10), ("mm", 1)])
def test_nrrd_units_become_millimetres(tmp_path, unit, mm):
    data = heads.save(VOLUME, tmp_path / "a.nrrd").read_bytes()
    (tmp_path / "a.nrrd").write_bytes(
        data.replace(b"\nkinds", f'\nspace units: "{unit}" "{unit}" "{unit}"\nkinds'.encode())
    )
    assert read_image(tmp_path / "a.nrrd", "scan").grid.matrix[:3] == pytest.approx(mm * VOLUME.grid.matrix[:3])


def test_two_poses_in_a_nifti_file_are_noticed(tmp_path, recwarn):
    read_image(path := heads.save(VOLUME, tmp_path / "a.nii"), "scan")
    assert not recwarn
    (file := nibabel.load(path)).set_sform(file.affine + np.outer((9, 0, 0, 0), (0, 0, 0, 1)), 2)
    nibabel.save(file, tmp_path / "b.nii")
    with pytest.warns(Notice, match="sform and qform differ"):
        read_image(tmp_path / "b.nii", "scan")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mnc", b"CDF", "MINC.*mnc2nii"),
        ("a.PAR", b"#", "PAR/REC.*dcm2niix"),
        ("a.zip", b"PK", "unpack"),
        ("a.xyz", b"?", "not in a format"),
        ("a.nrrd", b"NRRD0004\nencoding: bzip2\n\n", "bzip2"),
        ("a.seg.nrrd", b"NRRD0004\nspace dimension: 4\nSegment0_ID:=a\n\n", "early Slicer"),
        ("a.tif", None, "spacing between slices"),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_name(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content) if content else sitk.WriteImage(sitk.Image(8, 8, 8, 1), tmp_path / name)
    with pytest.raises(InputError, match=cause) as refusal:
        read_image(tmp_path / name, "scan")
    assert "damaged" not in str(refusal.value)
