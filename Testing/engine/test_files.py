"""Scans, point lists and presets as people really save them."""

import gzip
import json
import struct

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

import heads
from mrfreg import InputError, presets
from mrfreg.geometry.grid import map_points
from mrfreg.io import destination
from mrfreg.io.images import read_image, write_image
from mrfreg.io.points import Points, read_points, write_points
from mrfreg.io.transforms import read_transform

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


def write_series(folder, heights, number=1):
    """Slices tilted by 20 degrees, named out of order. Each is filled with a ramp that starts at its own value."""
    series = generate_uid()
    for n, height in enumerate(heights):
        one = pydicom.Dataset()
        one.file_meta = pydicom.dataset.FileMetaDataset()
        one.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        one.update({
            "SOPClassUID": CTImageStorage, "SOPInstanceUID": generate_uid(), "SeriesInstanceUID": series,
            "SeriesNumber": number,
            "Modality": "CT", "PatientName": "Doe^Jane", "SeriesDescription": "Jane's head", "PixelSpacing": [0.5, 0.8],
            "ImagePositionPatient": [-10, -20, height], "ImageOrientationPatient": [1, 0, 0, 0, 0.9396926, -0.3420201],
            "RescaleIntercept": -1024, "RescaleSlope": 1,
        })  # fmt: skip
        one.set_pixel_data((100 * n + np.arange(120).reshape(10, 12)).astype(np.uint16), "MONOCHROME2", 16)
        one.save_as(folder / f"IM{number}{(7 * n) % 100:02}", enforce_file_format=True)


@pytest.mark.parametrize("heights", [[0, 2.5, 5, 7.5], [30, 26.9, 23.8, 22.57, 15.2, 7.83, 0.46], [4]])
def test_every_dicom_slice_lies_where_its_header_says(tmp_path, heights):
    write_series(tmp_path, heights)
    (tmp_path / "notes.txt").write_text("not DICOM")
    found = read_image(tmp_path, "scan")
    for n, height in enumerate(heights):
        corner = np.array([-10 + 11 * 0.8, -20 + 4.5 * 0.9396926, height - 4.5 * 0.3420201])
        index = np.rint(map_points(found.grid.inverse, corner)).astype(int)
        assert np.linalg.norm(map_points(found.grid.matrix, index) - corner) < 0.1
        assert found.values[*index] == 100 * n + 119 - 1024
    assert len(heights) > 4 or found.grid.shape[0] == len(heights)


def test_several_series_are_listed_without_identifiers(tmp_path):
    write_series(tmp_path, [0, 1, 2], 2)
    write_series(tmp_path, [0, 1], 5)
    with pytest.raises(InputError, match="number 2, CT, 3 files; number 5, CT, 2 files") as refusal:
        read_image(tmp_path, "scan")
    assert "Jane" not in str(refusal.value)


@pytest.mark.parametrize(
    ("heights", "cause"),
    [([0, 1, 1, 2], "several images at one position"), ([0, 1, 2, 3, 4, 5, 60], "missing"), ([], "no DICOM")],
)
def test_an_impossible_stack_is_refused(tmp_path, heights, cause):
    write_series(tmp_path, heights)
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path, "scan")


@pytest.mark.parametrize("kept", [0.2, 0.5, 0.7, 0.95])
def test_a_cut_off_dicom_slice_is_refused(tmp_path, kept):
    write_series(tmp_path, [0, 1, 2])
    (tmp_path / "IM114").write_bytes((data := (tmp_path / "IM114").read_bytes())[: int(kept * len(data))])
    with pytest.raises(InputError, match="cut off"):
        read_image(tmp_path, "scan")


POINTS = np.array([[1.5, -2, 30], [-4, 5.25, 0]])


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.fcsv", "p.mrk.json"])
def test_points_survive_each_format(tmp_path, name):
    write_points(Points(POINTS, ("a, b", "é")), tmp_path / name)
    found = read_points(tmp_path / name, "list")
    assert np.array_equal(found.positions, POINTS)
    assert found.labels == ("a, b", "é")


def test_a_label_stays_text_in_a_spreadsheet(tmp_path):
    write_points(Points(POINTS, ("=1+1", "x")), tmp_path / "p.csv")
    assert "'=1+1" in (tmp_path / "p.csv").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffR, A, S\r\n-1.5, 2, 30\r\n\r\n4, -5.25, 0\r\n,,\r\n",
        "My points\n\nname;S (mm);L (mm);P (mm)\na;30;1,5;-2\nb;0;-4;5,25\n",
        "l\tp\ts\n1.5\t\N{MINUS SIGN}2\t3e1\n-4\t+5.25\t0\n",
        "# CoordinateSystem = 0\n# columns = id,x,y,z,label\n1,-1.5,2,30,a\n2,4,-5.25,0,b\n",
    ],
)
def test_point_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert np.array_equal(read_points(tmp_path / "p.csv", "list").positions, POINTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n", "LPS or RAS"),
        ("l,p,s\n1,2,\n", "Line 2"),
        ("l,p,s\n1,5,2,0,3,0\n", "decimal commas"),
        ("l,p,s\n", "no points"),
        ("l,p\n1,2\n", "third coordinate"),
        ("name,l,p,s\nTotal,1,2,3\n", "not a point"),
        ("l,p,s\n1,nan,2\n", "'nan'"),
    ],
)
def test_ambiguous_points_are_refused(tmp_path, text, cause):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_points(tmp_path / "p.csv", "list")


def test_markups_in_ras(tmp_path):
    control_points = [{"position": (point * (-1, -1, 1)).tolist()} for point in POINTS]
    (tmp_path / "p.mrk.json").write_text(
        json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": control_points}]})
    )
    assert np.array_equal(read_points(tmp_path / "p.mrk.json", "list").positions, POINTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"settings": {"stiffness": 1, "stiffness": 2}}', "twice"),
        ('{"format_version": 2, "settings": {}}', "newer release"),
        ('{"stiffness": 2, "settings": {}}', "outside"),
        ('{"settings": {"deformable.steps": 2.5}}', "whole number"),
        ('{"settings": {"stiffness": 1,}}', "not valid JSON"),
    ],
)
def test_a_faulty_preset_is_refused(tmp_path, text, cause):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        presets.load(tmp_path / "p.json")


def test_an_image_is_no_transform(tmp_path):
    with pytest.raises(InputError, match="ordinary image"):
        read_transform(heads.save(VOLUME, tmp_path / "a.nrrd"))


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failure_while_writing_leaves_earlier_outputs_whole(tmp_path, failure):
    (tmp_path / "transform.h5").write_text("earlier")
    with pytest.raises((KeyboardInterrupt, InputError)), destination.staged(tmp_path) as scratch:
        (scratch / "transform.h5").write_text("half of a la")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
