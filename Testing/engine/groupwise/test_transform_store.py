import numpy as np

import planes
from mrfreg.groupwise.transform_store import TransformStore
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.transform import Transform


def test_a_store_gives_back_more_than_it_keeps_in_memory():
    values = np.random.default_rng(0).random((12, 3, *planes.GRID.shape), np.float32)
    shelf = TransformStore([Transform(), *(Transform(deformation=BSpline(planes.GRID, one)) for one in values)])
    assert shelf[0].deformation is None
    assert np.array_equal([shelf[n].deformation.coefficients for n in range(12, 0, -1)], values[::-1])
