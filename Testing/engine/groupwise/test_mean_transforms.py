import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mrfreg.groupwise.mean_transforms import mean_matrix


def test_the_mean_matrix_keeps_rigidity_and_the_mean_log_volume():
    random = np.random.default_rng(0)
    matrices = np.tile(np.eye(4), (9, 1, 1))
    matrices[:, :3, :3] = Rotation.from_rotvec(random.normal(0, 0.5, (9, 3))).as_matrix()
    assert np.allclose(np.linalg.svd(mean_matrix(matrices, np.ones(3))[:3, :3])[1], 1)
    matrices[:, :3] += random.normal(0, 0.1, (9, 3, 4))
    assert np.linalg.slogdet(mean_matrix(matrices, np.ones(3)))[1] == pytest.approx(
        np.linalg.slogdet(matrices)[1].mean()
    )
