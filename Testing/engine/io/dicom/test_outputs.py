"""One export through to a planning system's objects, read back by dciodvfy, plastimatch, highdicom and SimpleITK."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import commands
import exports
import heads
import mrfreg
from exports import CT_FRAME, MR_FRAME
from mrfreg.image.grid import map_points
from mrfreg.io.images import read_image
from mrfreg.io.structures import read_structures_or_volume

pytestmark = pytest.mark.filterwarnings("ignore::mrfreg.Notice")
CT = exports.grid((60, 110, 90), (3.0, 2.0, 2.0))
MR = exports.grid((60, 110, 100), (3.5, 2.2, 2.2), (-12, 5, 3))
CENTRE, RADIUS, HOLE = map_points(heads.MOVED.pose, np.array([5.0, -8, 4])), 22.0, 11.0
ON_CT = {"reference": "export", "reference_series": 2}


def gray(points):
    return 60 / (1 + (np.linalg.norm(points - CENTRE, axis=-1) / RADIUS) ** 4)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def run(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, encoding="latin-1", timeout=commands.TIMEOUT_S)
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("hospital"))
        ct, mr = heads.STILL.scan("ct", CT).values, heads.MOVED.scan("t1", MR).values
        exports.series(folder / "export/ct", ct.astype("<i2"), CT, "CT", 2, RescaleSlope=1, RescaleIntercept=0)
        exports.series(folder / "export/mr", mr.astype("<i2"), MR, "MR", 5, MR_FRAME, SeriesDescription="T1 head")
        ball = exports.ball(MR, CENTRE, RADIUS)
        structures = {"PTV": ball, "Hülle": ball + exports.ball(MR, CENTRE, HOLE), "Iso": [CENTRE[None]], "Empty": []}
        exports.structure_set(folder / "export/RS", structures)
        box = exports.grid((29, 29, 29), (2.5, 2.5, 2.5))
        box.matrix[:3, 3] += CENTRE
        exports.dose(folder / "export/RD", gray(box.points()), box)
        made = {}
        for name, preset in (("rigid", "fusion"), ("bent", "general")):
            made[name] = mrfreg.register(
                "export", "export", preset, fixed_series=2, moving_series="t1", settings=heads.QUICK
            )
            made[name].save(name, "transform,registration,series")
            for source, output in (("RS", "rs.dcm"), ("RD", "rd.dcm"), ("RS", "rs.seg.dcm")):
                mrfreg.apply(f"{name}/registration.dcm", f"export/{source}", **ON_CT, output=f"{name}/{output}")
        yield made


both = pytest.mark.parametrize("name", ["rigid", "bent"])
every_object = pytest.mark.parametrize(
    "file", ["registration.dcm", "series/0007.dcm", "rs.dcm", "rd.dcm", "rs.seg.dcm"]
)


@needs("dciodvfy")
@both
@every_object
def test_dciodvfy_finds_no_error(results, name, file):
    dataset = pydicom.dcmread(f"{name}/{file}")
    if dataset.Modality == "RTDOSE":  # dciodvfy aborts on 32-bit pixels, whoever wrote them
        dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
        dataset.PixelData = dataset.PixelData[: len(dataset.PixelData) // 2]
    dataset.save_as("checked.dcm")
    said = run("dciodvfy", "checked.dcm")
    assert [line for line in said.splitlines() if line.startswith(("Error", "Abort")) or "Assertion" in line] == []


@both
@every_object
def test_outputs_join_the_fixed_scan_under_new_uids(results, name, file):
    dataset = pydicom.dcmread(f"{name}/{file}")
    assert (dataset.PatientID, dataset.PatientName) == (exports.PATIENT_ID, exports.PATIENT_NAME)
    assert (dataset.StudyInstanceUID, dataset.FrameOfReferenceUID) == (exports.STUDY, CT_FRAME)
    assert not dataset.SeriesInstanceUID.startswith("1.2.3.")
    known = {frame.sop_instance for stack in results[name].stacks for frame in stack.frames}
    known |= {pydicom.dcmread(path).SOPInstanceUID for path in ("export/RS", "export/RD", f"{name}/registration.dcm")}
    named = {element.value for element in dataset.iterall() if element.keyword == "ReferencedSOPInstanceUID"}
    assert named <= known | {exports.STUDY, "1.2.3.5"}


@both
def test_the_registration_reads_back_as_the_transform(results, name):
    fixed, moving = heads.MOVED.landmarks()
    assert heads.error_mm(results[name].to_moving, heads.MOVED) < heads.TOLERANCE_MM
    found = mrfreg.apply(f"{name}/registration.dcm", moving)
    assert np.abs(found - results[name].to_fixed(moving)).max() < (0.15 if name == "bent" else 1e-3)
    assert np.linalg.norm(found - fixed, axis=1).mean() < heads.TOLERANCE_MM


@both
def test_simpleitk_reads_the_series_as_the_warped_scan(results, name):
    series = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(f"{name}/series"))
    warped = results[name].image("warped")
    assert np.array_equal(sitk.GetArrayViewFromImage(series), sitk.GetArrayViewFromImage(warped))
    assert series.GetOrigin() + series.GetSpacing() == pytest.approx(warped.GetOrigin() + warped.GetSpacing())


@needs("plastimatch")
@both
def test_plastimatch_puts_contours_and_dose_where_we_do(results, name):
    sitk.WriteImage(results[name].image("warped"), "grid.nrrd")
    options = "--fixed", "grid.nrrd", "--output-prefix", f"{name}/masks", "--prefix-format", "nrrd", "--xor-contours"
    run("plastimatch", "convert", "--input", f"{name}/rs.dcm", *options)
    distance = np.linalg.norm(results[name].to_moving(CT.points().reshape(-1, 3)) - CENTRE, axis=1).reshape(CT.shape)
    for pattern, inner in (("PTV*", 0), ("H*", HOLE)):
        (file,) = Path(name, "masks").glob(pattern)
        found, true = read_image(file, "mask").values > 0, (distance < RADIUS) & (distance >= inner)
        assert found.sum() == pytest.approx(true.sum(), rel=0.04)
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.94
    run("plastimatch", "convert", "--input", f"{name}/rd.dcm", "--output-dose-img", f"{name}/dose.nrrd")
    dose = read_image(f"{name}/dose.nrrd", "dose")
    there = results[name].to_moving(dose.grid.points().reshape(-1, 3))
    away, values = np.abs(there - CENTRE).max(1), dose.values.ravel()
    assert np.abs(values - gray(there))[away < 33].max() < 1
    assert not values[away > 37].any()


@needs("plastimatch")
def test_plastimatch_writes_the_same_registration_and_we_read_it(results):
    sitk.WriteTransform(results["rigid"].transform, "rigid.tfm")
    scans = "--fixed-rcs", "export/ct", "--moving-rcs", "export/mr"
    run(
        "plastimatch",
        "xf-convert",
        "--input",
        "rigid.tfm",
        "--output-type",
        "none",
        "--output-dicom",
        "theirs",
        *scans,
    )
    (theirs,) = Path("theirs").glob("*.dcm")
    matrices = [
        {
            one.FrameOfReferenceUID: one.MatrixRegistrationSequence[0].MatrixSequence[0]
            for one in pydicom.dcmread(path).RegistrationSequence
        }[MR_FRAME]
        for path in (theirs, "rigid/registration.dcm")
    ]
    assert np.allclose(*(np.array(one.FrameOfReferenceTransformationMatrix, float) for one in matrices), atol=1e-3)
    assert mrfreg.apply(theirs, [CENTRE]) == pytest.approx(results["rigid"].to_fixed([CENTRE]), abs=0.01)


@both
def test_highdicom_reads_the_segmentation_with_its_overlap(results, name):
    segmentation = highdicom.seg.segread(f"{name}/rs.seg.dcm")
    assert [entry.SegmentLabel for entry in segmentation.SegmentSequence] == ["PTV", "Hülle", "Iso", "Empty"]
    volume = segmentation.get_volume(segment_numbers=[1, 2])
    ours = read_structures_or_volume(f"{name}/rs.seg.dcm", "input").segments
    for n, true_ml in enumerate(4e-3 / 3 * np.pi * np.array([RADIUS**3, RADIUS**3 - HOLE**3])):
        points = volume.map_indices_to_reference(np.argwhere(volume.array[..., n]))
        assert np.linalg.norm(results[name].to_moving(points).mean(0) - CENTRE) < 0.5
        assert len(points) * 0.012 == pytest.approx(ours[n].mask.volume_ml) == pytest.approx(true_ml, rel=0.1)
    assert ours[1].colour == pytest.approx((200 / 255, 40 / 255, 0), abs=0.01)


def test_names_types_colours_and_points_are_kept(results):
    dataset = pydicom.dcmread("rigid/rs.dcm")
    assert [roi.ROIName for roi in dataset.StructureSetROISequence] == ["PTV", "Hülle", "Iso", "Empty"]
    assert {one.RTROIInterpretedType for one in dataset.RTROIObservationsSequence} == {"PTV"}
    assert list(dataset.ROIContourSequence[1].ROIDisplayColor) == [200, 40, 0]
    (point,) = dataset.ROIContourSequence[2].ContourSequence
    assert point.ContourGeometricType == "POINT"
    assert np.array(point.ContourData, float) == pytest.approx(results["rigid"].to_fixed([CENTRE])[0], abs=1e-3)


def test_under_the_identity_contours_and_dose_come_back_as_they_were(results):
    mrfreg.apply(exports.IDENTITY, "export/RS", "export", reference_series=5, output="same.dcm")
    before, after = (pydicom.dcmread(path).ROIContourSequence[1].ContourSequence for path in ("export/RS", "same.dcm"))
    assert np.allclose(*(np.array([one.ContourData for one in side], float) for side in (before, after)), atol=1e-3)
    values = sitk.GetArrayFromImage(mrfreg.apply(exports.IDENTITY, "export/RD", "export/RD"))
    assert values == pytest.approx(pydicom.dcmread("export/RD").pixel_array * 1e-5, rel=1e-6)


def test_frames_of_reference_settle_the_direction_or_refuse(results, tmp_path):
    back = mrfreg.apply("rigid/registration.dcm", "rigid/rd.dcm", "export/RD")  # no `inverse` is needed
    assert np.abs(sitk.GetArrayFromImage(back) - read_image("export/RD", "dose").values)[3:-3, 3:-3, 3:-3].max() < 2
    with pytest.raises(mrfreg.InputError, match="add --inverse"):
        mrfreg.apply("rigid/transform.h5", "rigid/rd.dcm", "export/RD")
    stranger = exports.structure_set(tmp_path / "RS", {"PTV": exports.ball(MR, CENTRE, RADIUS)}, "1.2.3.99")
    with pytest.raises(mrfreg.InputError, match="does not name the frame of reference"):
        mrfreg.apply("rigid/registration.dcm", stranger, **ON_CT)
    with pytest.warns(mrfreg.DoubtfulResult, match="another frame of reference"):
        mrfreg.apply("rigid/transform.h5", stranger, **ON_CT)
    with pytest.raises(mrfreg.InputError, match="another frame of reference"):
        mrfreg.register("export", "export", fixed_series=2, moving_series=5, fixed_mask="export/RS#PTV")


def test_a_doubt_is_in_every_dicom_output_and_comes_back_with_the_registration(results, tmp_path):
    replace(results["rigid"], doubts=("Die Pose ist ungewiß.",)).save(tmp_path / "out", "registration,series")
    alone = shutil.copyfile(tmp_path / "out/registration.dcm", tmp_path / "alone")
    with pytest.warns(mrfreg.DoubtfulResult, match="ungewiß"):
        mrfreg.apply(alone, "export/RS", **ON_CT, output=tmp_path / "rs.dcm")
    for path in (alone, tmp_path / "rs.dcm", tmp_path / "out/series/0001.dcm"):
        assert pydicom.dcmread(path).SeriesDescription.startswith("DOUBTFUL")


def test_one_patient_id_is_reported_as_the_evidence_of_one_patient(results):
    result = mrfreg.register("export/ct", "export/mr", "fusion", settings=heads.QUICK)
    assert result.figures["one_patient"] == "patient_id"


def test_two_patient_ids_raise_a_doubt_that_names_neither(results, tmp_path):
    values = heads.MOVED.scan("t1", MR).values.astype("<i2")
    other = exports.series(tmp_path / "mr", values, MR, "MR", 5, MR_FRAME, PatientID="ZZ9")
    done = commands.mrfreg("register", "export/ct", other, "--preset", "fusion", "-o", tmp_path / "out")
    assert (done.returncode, "different patient IDs" in done.stderr) == (3, True)
    written = done.stderr + "".join(path.read_text("latin-1") for path in (tmp_path / "out").glob("*.*[nl]"))
    assert not any(secret in written for secret in (exports.PATIENT_ID, "Phantom", CT_FRAME, '"ZZ9'))
    settings = heads.QUICK | {"subjects": "different"}
    assert mrfreg.register("export/ct", other, "fusion", settings=settings).doubts == ()


@needs("dciodvfy")
@pytest.mark.parametrize("modality", ["CT", "NM", None])
def test_any_scan_becomes_a_valid_series_with_its_real_values(results, tmp_path, modality):
    values, on = exports.texture((6, 20, 24)), exports.grid((6, 20, 24), (3.0, 2.0, 2.0))
    if modality:
        source = exports.series(tmp_path / "in", values, on, modality, RescaleSlope=0.37, RescaleIntercept=-200)
    else:
        source = heads.save(heads.Image(values * np.float32(0.37) - 200, on), tmp_path / "in.nrrd")
    mrfreg.apply(exports.IDENTITY, source, **ON_CT, output=tmp_path / "out")
    expected = sitk.GetArrayFromImage(mrfreg.apply(exports.IDENTITY, source, **ON_CT))
    assert np.abs(read_image(tmp_path / "out", "scan").values - expected).max() <= (0.5 if modality == "CT" else 0.02)
    assert "Error" not in run("dciodvfy", tmp_path / "out/0030.dcm")
