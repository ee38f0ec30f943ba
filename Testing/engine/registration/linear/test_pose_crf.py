import itertools

import numpy as np
import pytest

from mrfreg.mrf.energy import TableEnergy
from mrfreg.registration.descent import descend
from mrfreg.registration.linear import motions
from mrfreg.registration.linear.pose_crf import PoseProblem, solve
from mrfreg.runtime.progress import Progress


@pytest.mark.parametrize("model", ["rigid", "affine"])
def test_a_narrow_valley_is_followed_with_under_half_of_the_trials(model):
    random = np.random.default_rng(0)
    points = random.normal(0, (40, 15, 8), (200, 3)) + (30, 20, -25)  # off the centre, so turns and shifts interact
    basis = motions.generators(model, np.eye(3), np.zeros(3), 4, 0.07)
    truth, tried, cycles = motions.motions(random.uniform(-2, 2, len(basis)), basis), [], []

    def costs(poses):
        tried.append(poses.size // 16)
        return motions.apart_mm(poses, truth, points) ** 2

    problem = PoseProblem(costs, basis, 1)
    found = descend(np.eye(4), lambda *at: cycles.append(at) or problem.step(*at), solve, 24, 0.5, Progress(), 0.03)
    assert motions.apart_mm(found, truth, points) < 0.05
    assert sum(tried) < len(cycles) * 2 * len(basis) ** 2 / 2


@pytest.mark.parametrize("seed", range(5))
def test_few_labellings_are_solved_exactly(seed):
    random, edges = np.random.default_rng(seed), np.array(list(itertools.combinations(range(6), 2)))
    energy = TableEnergy(random.normal(size=(6, 3)), edges, random.normal(size=(len(edges), 3, 3)))
    least = min(energy(np.array(labels)) for labels in itertools.product(range(3), repeat=6))
    assert energy(solve(energy, np.ones(6, np.int64))) == pytest.approx(least)
