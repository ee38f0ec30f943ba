import numpy as np
import pytest

import mrfreg
from heads import MOVED, STILL, itk, scan
from mrfreg.image.grid import Image
from mrfreg.io.itk_objects import to_itk_transform
from mrfreg.phantom import rigid_motion
from mrfreg.transforms.transform import Transform


def test_figures_match_known_geometry():
    grid, shift = STILL.grid((1.5,) * 3), rigid_motion((0, 0, 0), (3, 0, 0))
    ball = Image((np.linalg.norm(grid.points(), axis=-1) < 20).astype(np.uint8) * 7, grid)
    points = STILL.landmarks(5)[0]
    figures = mrfreg.evaluate(
        itk(scan(STILL, "t1")),
        itk(scan(STILL, "t1")),
        to_itk_transform(Transform(shift)),
        fixed_points=points,
        moving_points=points,
        fixed_labels=itk(ball),
        moving_labels=itk(ball),
        reverse=to_itk_transform(Transform()),
    ).figures
    assert figures["landmarks_mm"]["mean"] == pytest.approx(3)
    assert figures["inverse_consistency_mm"]["max"] == pytest.approx(3)
    (row,) = figures["structures"]
    assert row["name"] == "Label 7"
    assert row["dice"] == pytest.approx(1 - 0.75 * 3 / 20 + (3 / 20) ** 3 / 16, abs=0.005)
    assert row["mean_surface_mm"] == pytest.approx(1.5, abs=0.3)
    assert row["fixed_ml"] == pytest.approx(4 / 3 * np.pi * 8, rel=0.01)
    read_out = mrfreg.evaluate(
        itk(scan(STILL, "t1")), itk(scan(MOVED, "t1")), to_itk_transform(Transform(MOVED.pose))
    ).figures["linear"]
    assert read_out["rotation_lps_degrees"] == pytest.approx([9, -6, 14])
