"""The command line, as a separate process."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image as Picture

import heads
from commands import ROOT, mrfreg
from heads import STILL, WARPED, error_mm, save, scan, through
from mrfreg import phantom
from mrfreg.config import presets
from mrfreg.image.grid import Image
from mrfreg.io.points import Points, read_points, write_points

QUICK = [word for key, value in heads.QUICK.items() for word in ("--set", f"{key}={value}")]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Müller^Jürgen")
    save(scan(STILL, "ct"), folder / "ct.nii.gz")
    save(scan(WARPED, "t1"), folder / "mr.nrrd")
    for name, head, contrast, points in zip(
        ("ct", "mr"), (STILL, WARPED), ("ct", "t1"), WARPED.landmarks(20), strict=True
    ):
        save(head.tissues(scan(head, contrast).grid), folder / f"{name}_labels.mha")
        write_points(Points(points, tuple(f"P{n}" for n in range(20))), folder / f"{name}.csv")
    everything = "transform,warped,report,displacement,inverse,jacobian,uncertainty"
    done = mrfreg(
        "register", folder / "ct.nii.gz", folder / "mr.nrrd", "-o", folder / "out", "--write", everything, *QUICK
    )
    assert (done.returncode, done.stderr) == (0, "")
    return folder


def test_the_outputs_agree_with_the_truth_and_each_other(case):
    out = case / "out"
    transform = sitk.ReadTransform(str(out / "transform.h5"))
    field, inverse = (
        sitk.DisplacementFieldTransform(sitk.ReadImage(str(out / f"{name}.nrrd"), sitk.sitkVectorFloat64))
        for name in ("displacement", "inverse")
    )
    points = WARPED.landmarks()[0]
    assert error_mm(through(transform), WARPED) < heads.TOLERANCE_MM
    assert np.abs(through(field)(points) - through(transform)(points)).max() < 0.1
    assert np.abs(through(inverse)(through(transform)(points)) - points).max() < 0.1
    assert sitk.GetArrayFromImage(sitk.ReadImage(str(out / "jacobian.nrrd"))).min() > 0
    assert sitk.ReadImage(str(out / "warped.nii.gz")).GetSize() == scan(STILL, "ct").grid.shape[::-1]


def test_the_report_is_self_contained_names_nobody_and_repeats_the_run(case, tmp_path):
    page, stored = ((case / "out" / name).read_text("utf-8") for name in ("report.html", "report.json"))
    assert page.count('src="data:image/') == page.count("src=") >= 7
    assert not any(word in page + stored for word in ("Müller^", "ller^J", "ct.nii", "http:", "https:"))
    assert json.loads(stored)["doubts"] == []
    done = mrfreg(
        "register", case / "ct.nii.gz", case / "mr.nrrd", "-o", tmp_path, "--preset", case / "out/report.json"
    )
    assert done.returncode == 0
    assert (
        json.loads((tmp_path / "report.json").read_text())["transform_digest"] == json.loads(stored)["transform_digest"]
    )


@pytest.mark.parametrize("transform", ["transform.h5", "displacement.nrrd"])
def test_apply_carries_points_and_labels_both_ways(case, tmp_path, transform):
    for source, target, flags in (("mr", "ct", []), ("ct", "mr", ["--inverse"])):
        assert (
            mrfreg(
                "apply", case / "out" / transform, case / f"{source}.csv", "-o", tmp_path / "p.mrk.json", *flags
            ).returncode
            == 0
        )
        found, expected = read_points(tmp_path / "p.mrk.json", "list"), read_points(case / f"{target}.csv", "list")
        assert found.labels == expected.labels
        assert np.linalg.norm(found.positions - expected.positions, axis=1).mean() < heads.TOLERANCE_MM
        truth = case / f"{target}_labels.mha"
        words = case / f"{source}_labels.mha", "--reference", truth, "-o", tmp_path / "l.nii.gz", "--labels", *flags
        assert mrfreg("apply", case / "out" / transform, *words).returncode == 0
        a, b = (
            sitk.GetArrayFromImage(sitk.ReadImage(str(path))) == phantom.TUMOUR
            for path in (tmp_path / "l.nii.gz", truth)
        )
        assert 2 * (a & b).sum() / (a.sum() + b.sum()) > 0.8


def test_evaluate_records_a_verdict_that_a_new_transform_clears(case, tmp_path):
    scans = case / "ct.nii.gz", case / "mr.nrrd"
    checks = (
        "--fixed-points",
        case / "ct.csv",
        "--moving-points",
        case / "mr.csv",
        "--fixed-labels",
        case / "ct_labels.mha",
        "--moving-labels",
        case / "mr_labels.mha",
    )
    done = mrfreg(
        "evaluate", *scans, case / "out/transform.h5", "-o", tmp_path, *checks, "--accept", "--comment", "<i>fine</i>"
    )
    assert done.returncode == (3 if "OUTSIDE" in done.stdout else 0)
    assert "Landmark error, 20 pairs: mean " in done.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["verdict"] == {"accepted": True, "comment": "<i>fine</i>"}
    assert report["settings"]["polish.voxel_mm"] == 4
    assert "&lt;i&gt;fine" in (tmp_path / "report.html").read_text("utf-8")
    assert (
        mrfreg("register", *scans, "-o", tmp_path, "--preset", "fusion", "--write", "transform", *QUICK).returncode == 0
    )
    assert json.loads((tmp_path / "report.json").read_text())["verdict"] is None


def test_evaluate_exits_with_3_when_a_figure_is_out_of_tolerance(case, tmp_path):
    write_points(Points(read_points(case / "mr.csv", "list").positions + 9, ("",) * 20), tmp_path / "off.csv")
    words = "evaluate", "ct.nii.gz", "mr.nrrd", "out/transform.h5", "--fixed-points", "ct.csv", "--moving-points"
    assert [mrfreg(*words, points, cwd=case).returncode for points in ("mr.csv", tmp_path / "off.csv")] == [0, 3]


def test_a_warp_as_the_start_is_refined(case, tmp_path):
    field = sitk.ReadImage(case / "out/displacement.nrrd", sitk.sitkVectorFloat64)
    off = sitk.CompositeTransform([sitk.TranslationTransform(3, (4, -3, 2)), sitk.DisplacementFieldTransform(field)])
    sitk.WriteTransform(off, tmp_path / "start.h5")
    words = "ct.nii.gz", "mr.nrrd", "--initial", tmp_path / "start.h5", "--preset", "fusion", "-o", tmp_path
    assert mrfreg("register", *words, *QUICK, cwd=case).returncode == 0
    assert error_mm(through(sitk.ReadTransform(tmp_path / "transform.h5")), WARPED) < heads.TOLERANCE_MM


def test_the_uncertainty_is_in_millimetres_on_the_fixed_grid_and_covers_the_true_error(case):
    volume, (fixed, moving) = sitk.ReadImage(case / "out" / "uncertainty.nrrd"), WARPED.landmarks()
    assert volume.GetSize() == sitk.ReadImage(case / "ct.nii.gz").GetSize()
    stated = np.array([volume.EvaluateAtPhysicalPoint(point) for point in fixed.tolist()])
    errors = np.linalg.norm(through(sitk.ReadTransform(case / "out" / "transform.h5"))(fixed) - moving, axis=1)
    assert np.mean(errors < 2 * stated) > 0.8
    assert np.median(stated) < 4 * np.median(errors)  # it is calibrated on real scans, and leans towards overstating


def test_prior_learns_from_transform_files(case, tmp_path):
    done = mrfreg("prior", case / "ct.nii.gz", *[case / "out" / "transform.h5"] * 3, "-o", tmp_path / "prior.npz")
    assert (done.returncode, done.stderr) == (0, "")
    done = mrfreg("register", case / "mr.nrrd", case / "ct.nii.gz", "-o", tmp_path, "--prior", tmp_path / "prior.npz")
    assert (done.returncode, "another field of view" in done.stderr) == (2, True)


def test_a_doubtful_result_is_written_and_exits_with_3(case, tmp_path):
    grid = scan(WARPED, "t1").grid
    noise = save(Image(np.random.default_rng(0).random(grid.shape), grid), tmp_path / "noise.mha")
    done = mrfreg("register", case / "ct.nii.gz", noise, "-o", tmp_path / "out", "--preset", "fusion", *QUICK)
    assert done.returncode == 3
    (doubt,) = json.loads((tmp_path / "out/report.json").read_text())["doubts"]
    assert done.stderr == f"Doubtful: {doubt}\n"
    used = mrfreg("apply", tmp_path / "out/transform.h5", case / "mr.csv", "-o", tmp_path / "p.csv")
    assert (used.returncode, used.stderr) == (3, done.stderr)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["ct.nii.gz", "missing.nii"], "moving image does not exist"),
        (["ct.csv", "mr.nrrd"], "fixed image is not in a format"),
        (["ct.nii.gz", "mr.nrrd", "--set", "stifness=2"], "the nearest is 'stiffness'"),
        (["ct.nii.gz", "mr.nrrd", "--set", "stiffness=nan"], "must be a number from"),
        (["ct.nii.gz", "mr.nrrd", "--set", "stiffness"], "KEY=VALUE"),
        (["ct.nii.gz", "mr.nrrd", "--preset", "brian"], "the nearest is 'brain'"),
        (["ct.nii.gz", "mr.nrrd", "--write", "wraped"], "no output 'wraped'"),
        (["ct.nii.gz", "mr.nrrd", "--threads", "0"], "threads must be"),
        (["ct.nii.gz", "mr.nrrd", "--fixed-points", "ct.csv"], "come in pairs"),
        (["ct.nii.gz", "mr.nrrd", "--write", "registration"], "needs both scans as DICOM"),
        (
            [
                "ct.nii.gz",
                "mr.nrrd",
                "--set",
                "deformable.steps=20",
                "--set",
                "deformable.first_grid_mm=2",
                "--set",
                "grid_spacing_mm=2",
            ],
            "past the limit",
        ),
        (["ct.nii.gz"], "Missing argument"),
    ],
)
def test_bad_input_gets_one_sentence_and_no_output(case, tmp_path, words, cause):
    done = mrfreg("register", *words, "-o", tmp_path / "out", cwd=case)
    assert done.returncode == 2
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1
    assert list(tmp_path.iterdir()) == []


def test_an_output_never_overwrites_an_input(case):
    for words in (
        ("register", "ct.nii.gz", "out/warped.nii.gz", "-o", "out"),
        ("apply", "out/transform.h5", "mr.csv", "-o", "mr.csv"),
    ):
        done = mrfreg(*words, cwd=case)
        assert done.returncode == 2
        assert "would overwrite an input" in done.stderr


def test_help_and_presets_need_no_numba_and_the_reference_page_is_current(tmp_path):
    without = "import sys; sys.modules['numba'] = None"
    assert "--fixed-mask" in mrfreg("register", "--help", before=without).stdout
    assert [line.split()[0] for line in mrfreg("presets", before=without).stdout.splitlines()] == list(presets.NAMES)
    (tmp_path / "mine.json").write_text(mrfreg("presets", "heart", before=without).stdout)
    assert presets.load(tmp_path / "mine.json") == presets.load("heart")
    assert mrfreg("presets", "--settings").stdout in (ROOT / "docs/settings.md").read_text("utf-8")


def test_the_demo_reports_its_error_and_draws_a_picture(tmp_path):
    done = mrfreg("demo", cwd=tmp_path)
    assert done.returncode == 0
    assert float(done.stdout.split("mm before, ")[1].split()[0]) < 2.0
    assert Picture.open(tmp_path / "mrfreg-demo/before_after.png").width > 600
