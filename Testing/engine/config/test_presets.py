import pytest

import mrfreg
from heads import MOVED, STILL, WARPED, error_mm, itk, scan
from mrfreg import InputError
from mrfreg.config import presets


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


@pytest.mark.parametrize("preset", sorted(set(presets.NAMES) - {"stitching"}))
def test_every_preset_as_it_ships_aligns_the_phantom_without_folding(preset):
    head = MOVED if preset == "fusion" else WARPED
    result = mrfreg.register(itk(scan(STILL, "t1")), itk(scan(head, "t1")), preset)
    assert error_mm(result.to_moving, head) < 2.0
    assert result.mapping.jacobian(scan(STILL, "t1").grid).min() > 0
    assert not result.doubts
