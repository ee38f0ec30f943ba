import json

import numpy as np
import pytest
import SimpleITK as sitk

import bodies
import heads
import mrfreg
from commands import mrfreg as command


@pytest.fixture(scope="module")
def shots():
    ct, geometry = (
        heads.itk(heads.scan(heads.STILL, "ct")),
        [bodies.geometry(np.zeros(3), turn, 128) for turn in (0, 80)],
    )
    return ct, [bodies.radiograph(ct, view, 128, step_mm=1.5) for view in geometry], geometry


def test_two_radiographs_place_the_ct(shots, tmp_path):
    ct, pictures, geometry = shots
    displayed = sitk.Cast(2000 * (11 - sitk.Log(sitk.Cast(pictures[1], sitk.sitkFloat32))), sitk.sitkUInt16)
    for name, image in (("ct.nrrd", ct), ("a.png", pictures[0]), ("b.png", displayed)):
        sitk.WriteImage(image, tmp_path / name)
    (tmp_path / "views.json").write_text(json.dumps(geometry))
    sitk.WriteTransform(bodies.rough_start((0, 0, 0), 1), tmp_path / "start.h5")
    words = "ct.nrrd", "a.png", "b.png", "--geometry", "views.json", "--initial", "start.h5", "-o", "out"
    done = command("radiographs", *words, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert heads.error_mm(heads.through(sitk.ReadTransform(tmp_path / "out/transform.h5")), heads.STILL) < 1
    assert (tmp_path / "out/view2.png").is_file()


def test_one_view_or_a_wrong_geometry_is_doubted(shots):
    ct, pictures, geometry = shots
    with pytest.warns(mrfreg.DoubtfulResult, match="along the beam"):
        mrfreg.register_radiographs(ct, pictures[:1], geometry[:1])
    with pytest.warns(mrfreg.DoubtfulResult, match="does not reproduce"):
        mrfreg.register_radiographs(ct, [pictures[0], pictures[1][:, ::-1]], geometry)
    with pytest.raises(mrfreg.InputError, match="between each source"):
        mrfreg.register_radiographs(ct, pictures, geometry, initial=sitk.TranslationTransform(3, (0, 0, 900)))
    with pytest.raises(mrfreg.InputError, match="three numbers"):
        mrfreg.register_radiographs(ct, pictures[:1], [{"source": [0, 0, 0]}])
