import numpy as np

from heads import STILL, scan
from mrfreg.evaluation.uncertainty import uncertainty
from mrfreg.image.grid import Image
from mrfreg.registration.preparation import prepare
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.transform import Transform
from planes import GRID, plane


def test_uncertainty_is_high_where_the_transform_is_wrong_or_the_images_are_blank():
    values = plane(seed=1).values.copy()
    x, y, _ = np.moveaxis(GRID.points(), -1, 0)
    blank, bump = np.hypot(x + 25, y - 30), np.hypot(x - 45, y + 30)
    values[blank < 25] = 500
    wrong = Transform(deformation=BSpline.through(GRID, np.exp(-((bump[..., None] / 25) ** 4)) * (5, 0, 0)))
    scans = prepare(plane(), "fixed"), prepare(Image(values, GRID), "moving")
    stated = uncertainty(*scans, wrong, GRID).values
    elsewhere = np.median(stated[(blank > 45) & (bump > 45) & (np.abs(np.hypot(x / 62, y / 78) - 1) < 0.1)])
    assert 0.3 < elsewhere < 1.5
    assert min(np.median(stated[blank < 10]), np.median(stated[bump < 15])) > 1.5 * elsewhere


def test_uncertainty_is_greatest_where_the_moving_scan_has_no_data():
    fixed = scan(STILL, "t1")
    upper = Image(fixed.values[30:], fixed.grid.window((30, 0, 0), fixed.values[30:].shape))
    stated = uncertainty(prepare(fixed, "fixed"), prepare(upper, "moving"), Transform(), fixed.grid).values
    assert stated[:28].min() > 2 * np.median(stated[35:50, 25:50, 15:40])
