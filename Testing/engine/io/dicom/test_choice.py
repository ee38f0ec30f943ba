"""Finding the volume that the user means in an export."""

import shutil

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet

import commands
import exports
import mrfreg
from exports import item
from mrfreg.groupwise.image_lists import read_frames
from mrfreg.io.images import read_image, read_volume
from mrfreg.io.structures import read_structures_or_volume

GRID = exports.grid((6, 10, 12), degrees=(10, 0, 5))
FIRST, SECOND = exports.texture(GRID.shape), exports.texture(GRID.shape, 1)
SCOUT = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
ACROSS = exports.grid((3, 10, 12), degrees=(90, 0, 0))


def assert_is(image, values, on=GRID):
    assert image.values == pytest.approx(values)
    assert image.grid.matches(on)


def test_the_one_volume_is_taken_from_among_scouts_surveys_and_other_objects(tmp_path):
    exports.series(tmp_path / "a/b", FIRST, GRID, number=3)
    exports.series(tmp_path / "a/b", SECOND[:1], ACROSS, number=3, prefix="key", **SCOUT)
    exports.series(tmp_path / "a", SECOND[:2], ACROSS, number=1, **SCOUT)
    for n, degrees in enumerate([(0, 0, 0), (90, 0, 0), (0, 90, 0)]):
        exports.series(tmp_path, SECOND[:3], exports.grid((3, 10, 12), degrees=degrees), "MR", 2, prefix=f"survey{n}")
    exports.dose(tmp_path / "RD", FIRST / 100, GRID)
    exports.structure_set(tmp_path / "RS", {"PTV": exports.ball(GRID, np.zeros(3), 5)})
    shutil.copyfile(tmp_path / "a/b/IM3_2", tmp_path / "copy.dcm")
    (tmp_path / "._IM3_1").write_bytes(bytes(200))
    assert_is(read_image(tmp_path, "scan"), FIRST)
    assert [one.name for one in read_structures_or_volume(tmp_path, "mask").segments] == ["PTV"]


def test_a_dicomdir_stands_for_its_folder(tmp_path):
    files = FileSet()
    for path in exports.series(tmp_path / "in", FIRST, GRID, StudyTime="12", StudyID="1").iterdir():
        files.add(path)
    files.write(tmp_path / "disc")
    assert_is(read_image(tmp_path / "disc/DICOMDIR", "scan"), FIRST)


def test_a_file_with_no_preamble_is_dicom(tmp_path):
    for path in exports.series(tmp_path, FIRST, GRID).iterdir():
        dataset = pydicom.Dataset(pydicom.dcmread(path))
        pydicom.dcmwrite(path, dataset, implicit_vr=True, little_endian=True)
    assert_is(read_image(tmp_path, "scan"), FIRST)


@pytest.mark.parametrize("syntax", [pydicom.uid.RLELossless, pydicom.uid.JPEGLSLossless])
def test_compressed_slices(tmp_path, syntax):
    for path in exports.series(tmp_path, FIRST, GRID).iterdir():
        (dataset := pydicom.dcmread(path)).compress(syntax)
        dataset.save_as(path)
    assert_is(read_image(tmp_path, "scan"), FIRST)


def test_a_series_is_chosen_by_number_uid_description_or_file(tmp_path):
    exports.series(tmp_path, FIRST, GRID, number=2, SeriesDescription="T1 pre")
    exports.series(tmp_path, SECOND, GRID, number=5, SeriesDescription="T1 post 2")
    for choice in (5, "05", "1.2.3.4.5", " POST"):
        assert_is(read_volume(tmp_path, "scan", choice).image, SECOND)
    assert_is(read_volume(tmp_path, "scan", 2).image, FIRST)
    assert_is(read_image(tmp_path / "IM5_3", "scan"), SECOND)
    for choice, cause in (("T1", "any of 2"), (None, "any of 2"), (7, "no such series")):
        with pytest.raises(mrfreg.InputError, match=cause):
            read_volume(tmp_path, "scan", choice)


def test_the_listing_shows_uids_when_numbers_repeat_and_no_patient(tmp_path):
    exports.series(tmp_path, FIRST, GRID, number=2, SeriesDescription="Schädel\x1b[2J")
    exports.series(tmp_path, SECOND, GRID, number=3, SeriesNumber=2, PatientID="ZZ9")
    done = commands.mrfreg("series", tmp_path)
    assert done.stdout.splitlines()[1].split() == [
        "1",
        "2",
        "CT",
        "Schädel",
        "[2J",
        "2024-01-31",
        "12",
        "x",
        "10",
        "x",
        "6",
        "1.2.3.4.2",
    ]
    assert not any(secret in done.stdout for secret in ("ZZ9", exports.PATIENT_ID, "Phantom"))


def test_enhanced_frames_lie_and_scale_by_their_own_groups(tmp_path):
    order = [0, 2, 4, 5, 3, 1]
    scale = lambda n: {"PixelValueTransformationSequence": [item(RescaleSlope=n + 0.5, RescaleIntercept=n)]}  # noqa: E731
    path = exports.enhanced(tmp_path / "1.img", FIRST[order], GRID, order, scale)
    n = np.argsort(order)[:, None, None]
    assert_is(read_image(path, "scan"), FIRST * (n + 0.5) + n)


def test_a_reconstructed_spect_steps_by_its_signed_spacing(tmp_path):
    place = exports.plane(GRID, 5)
    detector = item(**{key: place.pop(key) for key in ("ImagePositionPatient", "ImageOrientationPatient")})
    attributes = {"ImageType": ["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"], "SpacingBetweenSlices": -3}
    spect = exports.dataset("NM", pixels=FIRST[::-1], DetectorInformationSequence=[detector], **place, **attributes)
    assert_is(read_image(exports.save(spect, tmp_path / "NM"), "scan"), FIRST)


def test_a_dose_is_in_gray_with_each_plane_at_its_own_offset(tmp_path):
    ramp = FIRST[:1] / 100 + np.arange(6)[:, None, None]
    found = read_image(exports.dose(tmp_path / "RD", ramp, GRID, planes=[0, 1, 2, 3, 5]).parent, "dose")
    assert found.kind == "dose"
    assert_is(found, ramp)


def test_phases_of_one_series_are_a_sequence_from_which_one_can_be_chosen(tmp_path):
    for time, values in ((2, SECOND), (1, FIRST)):
        exports.series(tmp_path, values, GRID, "MR", 4, prefix=f"{3 - time}", TemporalPositionIdentifier=time)
    with pytest.raises(mrfreg.InputError, match=r"sequence of 2 volumes.* 4:0"):
        read_image(tmp_path, "scan")
    assert_is(read_volume(tmp_path, "scan", "4:1").image, SECOND)
    with pytest.warns(mrfreg.Notice, match="volume 1 of the 2"):
        assert_is(read_image(tmp_path / "14_3", "scan"), SECOND)
    for frame, values in zip(read_frames(tmp_path), (FIRST, SECOND), strict=True):
        assert_is(frame, values)


def test_a_series_for_each_phase_is_a_sequence_without_its_average(tmp_path):
    for number, name in ((3, "Gated, 50.0%"), (4, "Gated, 0.0%"), (5, "Average 0-90%"), (6, "Free breathing")):
        exports.series(tmp_path, FIRST + number, GRID, number=number, SeriesDescription=name)
    with pytest.warns(mrfreg.Notice, match="numbered 4, 3,"):
        frames = read_frames(tmp_path)
    assert [frame.values[0, 0, 0] - FIRST[0, 0, 0] for frame in frames] == [4, 3]


def test_a_missing_slice_is_noticed_and_a_far_one_refused(tmp_path):
    with pytest.warns(mrfreg.Notice, match="lack 1 of its slices"):
        read_image(exports.series(tmp_path / "a", FIRST, GRID, planes=[0, 1, 3, 4, 5]), "scan")
    with pytest.raises(mrfreg.InputError, match="gap of 150 mm"):
        read_image(exports.series(tmp_path / "b", FIRST.repeat(9, 0), GRID, planes=[0, 50, 51, 52]), "scan")


def test_a_mosaic_is_refused_by_name(tmp_path):
    exports.series(tmp_path, FIRST[:1], GRID, "MR", ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    with pytest.raises(mrfreg.InputError, match=r"mosaic.*dcm2niix"):
        read_image(tmp_path, "scan")


@pytest.mark.parametrize("kept", np.linspace(0.05, 0.95, 10))
def test_a_cut_off_structure_set_or_dose_is_refused_without_its_name(tmp_path, kept):
    structures = exports.structure_set(tmp_path / "a/RS.QX7719.dcm", {"PTV": exports.ball(GRID, np.zeros(3), 5)})
    for path in (structures, exports.dose(tmp_path / "b/RD.QX7719.dcm", FIRST / 100, GRID)):
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
        with pytest.raises(mrfreg.InputError, match="cut off") as refusal:
            read_structures_or_volume(path.parent, "input")
        assert "QX7719" not in str(refusal.value)
