import numpy as np
import pytest

from mrfreg.phantom import rigid_motion
from mrfreg.registration.linear.motions import part_way


@pytest.mark.parametrize("seed", range(5))
def test_a_third_of_a_motion_is_rigid_and_thrice_makes_the_whole(seed):
    random = np.random.default_rng(seed)
    first = rigid_motion(random.uniform(-180, 180, 3), random.uniform(-900, 900, 3))
    motion = rigid_motion(random.uniform(-20, 20, 3), random.uniform(-300, 300, 3))
    third = np.linalg.solve(first, part_way(first, first @ motion, 1 / 3))
    assert third @ third @ third == pytest.approx(motion, abs=1e-8)
    assert third[:3, :3] @ third[:3, :3].T == pytest.approx(np.eye(3), abs=1e-10)
