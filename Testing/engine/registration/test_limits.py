import numpy as np

import heads
from heads import STILL, WARPED, error_mm, placed, register, scan
from mrfreg.config import presets
from mrfreg.registration import limits, preparation


def test_a_scan_too_large_to_hold_is_worked_on_in_blocks(monkeypatch):
    monkeypatch.setattr(preparation, "_MOST_VOXELS", 300_000)
    fixed = scan(STILL, "ct", (1.5, 1.5, 3.0))
    result = register(fixed, scan(WARPED, "t1"))
    assert result.scans[0].values.size <= 300_000
    assert result.volume("warped").grid.shape == fixed.grid.shape
    assert error_mm(result.to_moving, WARPED) < heads.TOLERANCE_MM


def test_a_body_sized_scan_gets_a_coarser_working_resolution():
    body = preparation.prepare(placed(scan(STILL, "ct"), np.diag([2.2, 2.2, 5, 1])), "fixed")
    settings = limits.fitted(presets.load("brain"), body, body)
    assert settings.polish.voxel_mm > 2.5
    assert settings.deformable.levels == 1
    assert limits.fitted(settings, body, body) == settings
