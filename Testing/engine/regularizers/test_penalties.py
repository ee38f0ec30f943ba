import numpy as np
import pytest

from mrfreg.regularizers import bending, jacobian, membrane

PENALTIES = {
    "membrane": lambda values, spacing, gradient: membrane.add_gradient(values, spacing, 2.0, 0.0, gradient),
    "sliding": lambda values, spacing, gradient: membrane.add_gradient(values, spacing, 2.0, 5.0, gradient),
    "bending": lambda values, spacing, gradient: bending.Bending(values.shape[1:], spacing, 2.0).add_gradient(
        values, gradient
    ),
    "jacobian": lambda values, spacing, gradient: jacobian.add_gradient(values, spacing, 2.0, 0.3, gradient),
}


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 6, 7), (5, 1, 7), (5, 6, 1)])
@pytest.mark.parametrize("name", PENALTIES)
def test_penalties_spare_a_shift_and_have_the_right_gradient(name, shape):
    random, spacing = np.random.default_rng(0), np.array([2.0, 3.0, 4.0])
    values, gradient = random.normal(0, 2, (3, *shape)).astype(np.float32), np.zeros((3, *shape), np.float32)
    assert PENALTIES[name](np.ones_like(values), spacing, gradient) == 0
    assert PENALTIES[name](values, spacing, gradient) > 0
    nudge = (0.002 * np.sign(gradient) * random.random(values.shape)).astype(np.float32)
    ahead, behind = (PENALTIES[name](values + side * nudge, spacing, np.zeros_like(values)) for side in (1, -1))
    assert ahead - behind == pytest.approx(2 * (gradient * nudge).sum(), rel=0.01)
