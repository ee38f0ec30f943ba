import numpy as np
import pytest
import SimpleITK as sitk

import heads
import mrfreg
import stacks
from commands import mrfreg as command
from planes import saved


@pytest.mark.parametrize(("axis", "towards"), [(2, (0.8, 0.6, 0)), (1, (0.8, 0, 0.6))])
def test_stitching_finds_direction_and_order_and_undoes_the_distortion(axis, towards, tmp_path):
    volume = heads.itk(heads.scan(heads.STILL, "t1"))
    cuts = np.rint(np.array([(0, 0.45), (0.25, 0.75), (0.55, 1)]) * volume.GetSize()[axis]).astype(int).tolist()
    parts = stacks.stations(volume, cuts, axis, towards=towards)
    paths = saved([parts[2], sitk.DICOMOrient(parts[0], "ASR"), parts[1]], tmp_path)
    assert command("stitch", *paths, "-o", tmp_path / "whole.nrrd").returncode == 0
    whole = sitk.ReadImage(tmp_path / "whole.nrrd")
    found, plain = stacks.overlap_errors(volume, parts, cuts, whole, axis)
    assert whole.GetSize() == volume.GetSize()
    assert found < 0.7 * plain  # resampling voxels this coarse leaves most of that


def test_where_one_station_has_no_data_the_other_counts_alone():
    volume = sitk.Cast(heads.itk(heads.scan(heads.STILL, "t1")), sitk.sitkFloat32)
    holed = volume[:, :, 22:]
    holed[25:35, 30:40, 6:12] = np.nan
    found, true = (
        sitk.GetArrayFromImage(one)[28:34, 30:40, 25:35]
        for one in (mrfreg.stitch([volume[:, :, :38], holed]).image, volume)
    )
    assert found.mean() == pytest.approx(true.mean(), rel=0.03)


def test_stations_that_do_not_belong_together_are_refused_or_doubted():
    volume = sitk.Cast(heads.itk(heads.scan(heads.STILL, "t1")), sitk.sitkFloat32)
    for stations, words in (([volume[:, :, :20], volume[:, :, 30:]], "do not overlap"), ([volume] * 2, "same stretch")):
        with pytest.raises(mrfreg.InputError, match=words):
            mrfreg.stitch(stations)
    other = sitk.GetImageFromArray(sitk.GetArrayFromImage(volume).transpose(0, 2, 1).reshape(volume.GetSize()[::-1]))
    other.CopyInformation(volume)
    with pytest.warns(mrfreg.DoubtfulResult, match="do not match"):
        mrfreg.stitch([volume[:, :, :35], other[:, :, 25:]])
