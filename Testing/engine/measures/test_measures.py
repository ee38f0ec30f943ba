import numpy as np
import pytest
from scipy import ndimage

from mrfreg.config.label_levels import pattern
from mrfreg.config.settings import MEASURES
from mrfreg.image.grid import Grid
from mrfreg.image.scan import Level
from mrfreg.measures import Cells, measure_named
from mrfreg.measures._cells import ABSOLUTE
from mrfreg.regularizers import bending, jacobian, membrane
from mrfreg.runtime.threads import using_threads

ACROSS_MODALITIES = ("mi", "ecc", "pmi", "mind", "mixed", "ngf")


def texture(shape, seed=0):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 1.5)
    return ((values - values.min()) / np.ptp(values)).astype(np.float32)


def measure_on(name, values):
    usable = np.ones(values.shape, bool)
    return measure_named(name)(Level(Grid(values.shape, np.eye(4)), np.ascontiguousarray(values), usable), usable)


def recoloured(name, values):
    return np.ascontiguousarray(1 - values**1.5 if name in ACROSS_MODALITIES else values)


@pytest.mark.parametrize("name", MEASURES)
def test_pose_costs_are_least_at_alignment_and_skip_missing_samples(name):
    measure, volume, random = measure_named(name), texture((30, 30, 30)), np.random.default_rng(0)
    points = (random.uniform(6, 24, (1500, 1, 3)) + measure.stencil).reshape(-1, 3)
    fixed, *moved = (ndimage.map_coordinates(volume, (points + shift).T, order=1) for shift in (0, 0, 0.5, -1))
    moving = recoloured(name, np.array(moved))
    moving[0, : len(fixed) // 3] = np.nan
    costs = measure.pose_costs(fixed, moving)
    assert costs[0] < costs[1] < costs[2]


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("name", MEASURES)
def test_node_costs_are_least_at_the_true_shift(name, flat):
    wide = np.array([not flat, True, True])
    padded, margin, truth = texture((1, 68, 68) if flat else (28, 28, 28)), 2 * wide, np.array([1, -2, 0]) * wide
    fixed = padded[tuple(slice(m + t, n - m + t) for m, t, n in zip(margin, truth, padded.shape, strict=True))]
    measure, shifts = measure_on(name, fixed), pattern("dense", 2, wide)
    measure.adapt(recoloured(name, fixed))
    costs = measure.node_costs(recoloured(name, padded), Cells(np.where(wide, 8 if flat else 4, 1), shifts, margin))
    assert costs.shape == ((1, 9, 9, 25) if flat else (7, 7, 7, 125))
    assert (shifts[costs.argmin(-1)] == truth).all(-1).mean() > 0.9


@pytest.mark.parametrize("contrast", [1, 0.05])
def test_local_correlation_does_not_pull_at_equal_images_however_faint(contrast):
    fixed = contrast * texture((16, 17, 18))
    measure = measure_on("lcc", fixed)
    elsewhere = np.abs(measure.slope(contrast * texture(fixed.shape, 1))[1]).mean()
    assert np.abs(measure.slope(fixed)[1]).mean() < 1e-3 * elsewhere


@pytest.mark.parametrize("shape", [(16, 17, 18), (1, 40, 41)])
@pytest.mark.parametrize("name", MEASURES)
def test_slopes_are_the_derivative_of_the_cost(name, shape):
    fixed = texture(shape)
    measure, warped = measure_on(name, fixed), 0.1 + 0.6 * fixed + 0.3 * texture(shape, 1)
    slope = measure.slope(warped)[1].copy()
    inner = np.zeros(shape, np.float32)
    inner[tuple(slice(4, -4) if n > 1 else slice(None) for n in shape)] = 1
    nudge = inner * np.sign(slope) * np.float32(2e-4)
    change = measure.slope(warped + nudge)[0] - measure.slope(warped - nudge)[0]
    assert change == pytest.approx(2 * (slope * nudge).sum(), rel=0.05)


def test_cell_sums_match_plain_numpy():
    random, shifts = np.random.default_rng(0), np.array([(0, 0, 0), (1, -1, 1)])
    cells, weight = (
        Cells(np.array([2, 3, 4]), shifts, np.ones(3, int)),
        (random.random((4, 6, 8)) > 0.3).astype(np.float32),
    )
    table = random.random((9, 9), np.float32)
    kinds = [
        (lambda shape: random.random(shape, np.float32), lambda a, b: np.abs(a - b)),
        (lambda shape: random.integers(2**63, size=shape, dtype=np.uint64), lambda a, b: np.bitwise_count(a ^ b)),
        (lambda shape: random.integers(9, size=shape, dtype=np.uint8), lambda a, b: table[a, b]),
    ]
    for make, cost in kinds:
        fixed, padded = make((4, 6, 8)), make((6, 8, 10))
        found = cells.means(fixed, padded, weight, ABSOLUTE, table)
        each = weight * cost(fixed, padded[2:, :-2, 2:]) / (8 * 24)
        assert [found[1, 1, 1, 1], found[0, 2, 0, 1]] == pytest.approx([each.sum(), each[:2, 3:, :4].sum()], rel=1e-5)


PENALTIES = {
    "membrane": lambda values, spacing, gradient: membrane.add_gradient(values, spacing, 2.0, 0.0, gradient),
    "sliding": lambda values, spacing, gradient: membrane.add_gradient(values, spacing, 2.0, 5.0, gradient),
    "bending": lambda values, spacing, gradient: bending.Bending(values.shape[1:], spacing, 2.0).add_gradient(
        values, gradient
    ),
    "jacobian": lambda values, spacing, gradient: jacobian.add_gradient(values, spacing, 2.0, 0.3, gradient),
}


@pytest.mark.parametrize("name", [*MEASURES, *PENALTIES])
def test_slopes_are_the_same_on_any_number_of_threads(name):
    volumes = np.array([texture((23, 70, 71), seed) for seed in range(3)])

    def slope(threads):
        with using_threads(threads):
            if name in MEASURES:
                return measure_on(name, volumes[0]).slope(volumes[1])
            gradient = np.zeros_like(volumes)
            return PENALTIES[name](20 * volumes, np.array([2.0, 3.0, 4.0]), gradient), gradient

    for threads in (2, 3, 8):
        np.testing.assert_equal(slope(threads), slope(1))


def test_mean_correlation_finds_no_likeness_in_flat_regions():
    detailed, flat = texture((16, 17, 18)), np.full((16, 17, 18), 0.5, np.float32)
    assert measure_on("lcc", detailed).mean_correlation(detailed) > 0.95
    assert measure_on("lcc", detailed).mean_correlation(1 - detailed) < -0.95
    assert abs(measure_on("lcc", flat).mean_correlation(flat)) < 0.01
