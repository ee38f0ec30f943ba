"""The commands of docs/jobs.md, word for word."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import exports
from commands import mrfreg
from heads import MOVED, STILL, WARPED, changed, save, scan
from mrfreg.image.grid import map_points
from mrfreg.io.images import read_image
from mrfreg.io.points import Points, read_points, write_points
from mrfreg.phantom import TUMOUR, TUMOUR_CENTRE, Head

RECIPES = re.findall(r"```sh\n(.*?)```", (Path(__file__).parents[3] / "docs/jobs.md").read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(job):
    for line in RECIPES[job - 1].splitlines():
        done = mrfreg(*shlex.split(line)[1:], cwd=Path.cwd())
        assert done.returncode == 0, done.stderr


def export(name, head, contrast, frame):
    """A scan, with the tumour and a margin around it outlined."""
    image, centre = scan(head, contrast), map_points(head.pose, TUMOUR_CENTRE)
    number, modality = 1 + (frame == exports.MR_FRAME), "CT" if contrast == "ct" else "MR"
    exports.series(Path(name), image.values, image.grid, modality, number, frame)
    balls = {key: exports.ball(image.grid, centre, radius) for key, radius in (("GTV", 11), ("PTV", 16))}
    exports.structure_set(Path(name, "RS.dcm"), balls, frame)
    return image.grid, centre


def middles(path):
    for roi in pydicom.dcmread(path).ROIContourSequence:
        points = np.concatenate([np.reshape(one.ContourData, (-1, 3)) for one in roi.ContourSequence])
        yield (points.min(0) + points.max(0)) / 2


def report(folder):
    return json.loads(Path(folder, "report.json").read_text("utf-8"))


def test_1_fusion():
    export("ct_export", STILL, "ct", exports.CT_FRAME)
    export("mr_export", MOVED, "t1", exports.MR_FRAME)
    follow(1)
    assert np.array([*middles("structures_on_ct.dcm")]) == pytest.approx(np.array([TUMOUR_CENTRE] * 2), abs=2)
    page = Path("fused/report.html").read_text("utf-8")
    assert all(words in page for words in (exports.PATIENT_ID, "Duty physicist", "Through the target", "<td>PTV"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", report("fused")["verdict"]["date"])
    assert "stiffness" not in page


def test_2_replanning():
    export("cbct_export", STILL, "ct", exports.CT_FRAME)
    grid, centre = export("plan_export", MOVED, "ct", exports.MR_FRAME)
    gray = 60 * np.exp(-((np.linalg.norm(grid.points() - centre, axis=-1) / 30) ** 2))
    exports.dose(Path("plan_export/RD.dcm"), gray, grid)
    follow(2)
    assert np.array([*middles("structures_today.dcm")]) == pytest.approx(np.array([TUMOUR_CENTRE] * 2), abs=2)
    dose = read_image("dose_today.dcm", "dose")
    assert map_points(dose.grid.matrix, np.argwhere(dose.values > 30).mean(0)) == pytest.approx(TUMOUR_CENTRE, abs=1)
    rows = report("replanned")["figures"]["structures"]
    assert [(row["name"], row.get("is_guiding")) for row in rows] == [("GTV", True), ("PTV", None)]
    assert exports.PATIENT_ID not in Path("replanned/report.html").read_text("utf-8")


def test_3_follow_up():
    for name, head, radius_mm in (("before", STILL, 8), ("after", MOVED, 13)):
        image = scan(head, "t1", (2.0, 2.0, 2.0))
        inside = np.linalg.norm(head.unmoved(image.grid.points()) - (-26, 28, 22), axis=-1) < radius_mm
        save(changed(image, np.where(inside, 900, image.values).astype(np.int16)), f"{name}.nii.gz")
    save(changed(image, inside.astype(np.uint8)), "lesion_after.nii.gz")
    follow(3)
    (row,) = report("followed")["figures"]["structures"]
    assert row["carried_ml"] == pytest.approx(row["moving_ml"], rel=0.1)
    assert report("followed")["regions"][0]["kind"] == "changed"


def test_4_breathing():
    grid, heads = STILL.grid((4.0, 4.0, 4.0)), [Head(np.eye(4), mm) for mm in (0, 2, 4, 2)]
    for n, head in enumerate(heads):
        values = head.scan("t1", grid, n).values
        if n == 3:  # slices that were sorted into the wrong place
            values[18:30] = values[29:17:-1].copy()
        exports.series(Path("phases_export"), np.int16(values), grid, "MR", n + 1, SeriesDescription=f"{25 * n}%")
    save(changed(tissues := STILL.tissues(grid), np.uint8(tissues.values == TUMOUR)), "tumour.nii.gz")
    follow(4)
    carried = sitk.GetArrayFromImage(sitk.ReadImage("breathing/labels/2.nii.gz")) > 0
    truth = heads[2].tissues(grid).values == TUMOUR
    assert 2 * (carried & truth).sum() / (carried.sum() + truth.sum()) > 0.8
    assert "<td>3 (worst)" in Path("breathing/report.html").read_text("utf-8")


def test_5_one_organ_and_one_point():
    ct, vessel = scan(STILL, "ct"), WARPED.landmarks(1)
    save(ct, "ct.nii.gz"), save(scan(WARPED, "t1"), "mr.nii.gz")
    save(changed(ct, np.uint8(STILL.tissues(ct.grid).values > 1)), "organ.nii.gz")
    for name, points in zip(("ct", "mr"), vessel, strict=True):
        write_points(Points(points, ("vessel",)), Path(f"vessel_on_{name}.csv"))
    follow(5)
    mapped = sitk.ReadTransform("stiffer/transform.h5").TransformPoint(vessel[0][0].tolist())
    assert mapped == pytest.approx(vessel[1][0], abs=0.7)


def test_6_electrodes():
    save(scan(STILL, "t1"), "mr.nii.gz"), save(scan(MOVED, "ct"), "ct.nii.gz")
    on_mr, on_ct = MOVED.landmarks(8)
    write_points(Points(on_ct, ("",) * 8), Path("contacts.mrk.json"))
    follow(6)
    assert read_points("contacts_on_mr.mrk.json", "points").positions == pytest.approx(on_mr, abs=1)
