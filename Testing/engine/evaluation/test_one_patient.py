"""Two bodies of nearly one shape, which only their fine detail tells apart."""

import json
import warnings
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk

import mrfreg
from heads import itk, part, register
from mrfreg.evaluation.report_rows import UNCONFIRMED
from mrfreg.image.grid import Grid, Image

GRID = Grid((84, 84, 76), np.diag([2.0, 2, 2, 1])[:, [2, 1, 0, 3]])
VALUES = {"t1": (0, 600, 300, 550), "t2": (0, 150, 900, 400), "ct": (-1000, 900, 20, 110)}
"""Of the air, the shell, and the two tissues within."""


def blurred(values, sigma):
    return sitk.GetArrayFromImage(sitk.SmoothingRecursiveGaussian(sitk.GetImageFromArray(values), sigma))


@cache
def body(person, contrast, blur=0.5, noise=12):
    points = GRID.points() - GRID.centre
    radius = np.linalg.norm((points - 9 * np.sin(points[..., [1, 2, 0]] / 33 + (0.5, 2, 4))) / (62, 72, 68), axis=-1)
    bumps, texture = np.random.default_rng(person).normal(size=(2, *GRID.shape))
    radius, folds = radius + 0.5 * blurred(bumps, 4), blurred(texture, 1.6) > 0
    tissue = np.select([radius > 1, radius > 0.9], [0, 1], 2 + folds)
    values = blurred(np.take(VALUES[contrast], tissue).astype(float), blur)
    values += np.random.default_rng(list(contrast.encode())).normal(0, noise, GRID.shape)
    return Image(values if contrast == "ct" else np.abs(values), GRID)


@pytest.mark.parametrize("preset", ["fusion", "general"])
def test_two_people_in_two_sequences_are_doubted(preset):
    with pytest.warns(mrfreg.DoubtfulResult, match="none of it matches"):
        register(body(1, "t1"), body(2, "t2"), preset)


@pytest.mark.parametrize("contrast", ["t2", "ct"])
def test_one_person_is_confirmed_by_the_detail(contrast):
    result = register(body(1, "t1"), body(1, contrast), "fusion")
    assert (result.doubts, result.figures["one_patient"]) == ((), "detail")


@pytest.mark.parametrize(
    "moving",
    [(2, "ct"), (1, "t2", 4.0, 1)],
    ids=["ct and mr need not share detail", "a blurred scan has none to share"],
)
def test_what_the_detail_cannot_decide_is_said_but_not_doubted(moving, tmp_path):
    result = register(body(1, "t1"), body(*moving), "fusion")
    assert not result.doubts
    result.save(tmp_path, ["transform", "report"])
    assert json.loads((tmp_path / "report.json").read_text())["figures"]["one_patient"] == "unconfirmed"
    page = (tmp_path / "report.html").read_text("utf-8")
    assert UNCONFIRMED in page
    assert "raised no doubt." not in page
    assert page.index("that the scans are of one patient;") > page.index("Not checked")
    again = mrfreg.evaluate(itk(body(1, "t1")), itk(body(*moving)), tmp_path / "transform.h5")
    assert again.figures["one_patient"] == "unconfirmed"


def test_a_phantom_without_fine_detail_is_not_taken_for_two():
    points = GRID.points() - GRID.centre
    values = np.where((np.hypot(points[..., 0], points[..., 1]) < 68) & (np.abs(points[..., 2]) < 70), 0.0, -1000)
    for centre, hounsfield in (((30, 0, 20), 900), ((-20, 25, -10), -600), ((-10, -35, 30), 300)):
        values[np.linalg.norm(points - centre, axis=-1) < 12] = hounsfield
    first, second = (Image(values + np.random.default_rng(seed).normal(0, 15, GRID.shape), GRID) for seed in (1, 2))
    assert not register(first, second, "fusion").doubts


def test_nothing_is_said_of_two_subjects_or_of_single_slices():
    with warnings.catch_warnings(action="ignore", category=mrfreg.DoubtfulResult):
        assert "one_patient" not in register(body(1, "t1"), body(2, "t2"), "fusion", {"subjects": "different"}).figures
    assert "one_patient" not in register(*(part(body(1, one), 0, 40, 1) for one in ("t1", "t2")), "fusion").figures
