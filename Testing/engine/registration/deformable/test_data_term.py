from dataclasses import replace

import numpy as np

from heads import STILL, WARPED, scan
from mrfreg.config.label_levels import LabelLevel, pattern
from mrfreg.image.grid import Image
from mrfreg.registration.deformable.data_term import DataTerm
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.preparation import prepare
from mrfreg.transforms.bspline import BSpline, control_grid


def test_first_costs_are_used_again_only_for_the_same_scans():
    ct, t1, t2 = (prepare(scan(*one), "any") for one in ((STILL, "ct"), (WARPED, "t1"), (STILL, "t2")))
    pair = Pair(ct, t1, np.eye(4))
    still, vectors = BSpline.zero(control_grid(pair.region, 16)), 4.0 * pattern("dense", 1, np.ones(3, bool))

    def costs(pair):
        return DataTerm(pair, still.grid, still, LabelLevel(4, 4, 4, 1), "mind").costs(still, vectors, 13)

    costs(pair)[:] = 0  # as a labelling may alter what it is given
    assert len(pair.first_costs) == 1
    assert np.array_equal(costs(pair), costs(Pair(ct, t1, np.eye(4))))
    assert np.array_equal(costs(replace(pair, fixed=t2)), costs(Pair(t2, t1, np.eye(4))))
    for share in (0.5, 0.25):
        trust = Image(np.full(ct.grid.shape, share, np.float32), ct.grid)
        assert np.array_equal(costs(replace(pair, trust=trust)), costs(Pair(ct, t1, np.eye(4), trust=trust)))
    assert len(pair.first_costs) == 2
