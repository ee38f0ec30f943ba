import numpy as np
import pytest

import heads
import mrfreg
from heads import MOVED, STILL, itk, placed, scan
from mrfreg import phantom
from mrfreg.image.grid import Image, map_points
from mrfreg.io.itk_objects import to_itk_transform
from mrfreg.phantom import rigid_motion
from mrfreg.transforms.transform import Transform

POINTS = STILL.landmarks()[0]


def test_carrying_the_wrong_way_is_refused_when_nothing_lands():
    far = rigid_motion((0, 0, 0), (0, 0, 900))
    transform, fixed, moving = (
        to_itk_transform(Transform(far)),
        itk(scan(STILL, "ct")),
        itk(placed(scan(STILL, "t1"), far)),
    )
    for cargo in (moving, map_points(far, POINTS)):
        with pytest.raises(mrfreg.InputError, match="check the direction"):
            mrfreg.apply(transform, cargo, fixed, inverse=True)


def test_output_grids_keep_detail_and_anatomy():
    thick, thin = scan(STILL, "t1", (3.0, 3.0, 9.0), (0, 0, 0.1)), scan(STILL, "ct", tilt=(0, 0, 0.1))
    slab = itk(Image(thick.values[8:14], thick.grid.window((8, 0, 0), (6, *thick.grid.shape[1:]))))
    identity = to_itk_transform(Transform())
    same, fine, whole = (mrfreg.apply(identity, itk(thin), slab, grid=kind) for kind in ("reference", "fine", "whole"))
    assert [image.GetSpacing()[2] for image in (same, fine, whole)] == pytest.approx([9, 3, 3])
    assert [image.GetSize()[2] for image in (same, fine, whole)] == [6, 16, thin.grid.shape[0]]


def test_a_label_map_is_recognised_and_never_blended():
    labels = STILL.tissues(scan(STILL, "ct").grid)
    tens = itk(Image(labels.values * np.uint8(10), labels.grid))
    carried = mrfreg.apply(to_itk_transform(Transform(MOVED.pose)), tens, tens)
    assert set(np.unique(heads.sitk.GetArrayViewFromImage(carried))) == set(range(0, 10 * len(phantom.TISSUES), 10))
