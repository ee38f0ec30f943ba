import numpy as np
import pydicom
import pytest
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from mrfreg import InputError
from mrfreg.image.grid import map_points
from mrfreg.io.images import read_image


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
    with pytest.raises(InputError, match="number 2, CT, 3 images; number 5, CT, 2 images") as refusal:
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
