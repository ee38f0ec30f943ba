"""Every solver against brute force, and the fast messages against plain numpy."""

import itertools

import numpy as np
import pytest

from mrfreg.models.labels import label_count, pattern
from mrfreg.mrf.energy import TableEnergy, grid_edges
from mrfreg.mrf.qpbo import UNLABELLED, qpbo
from mrfreg.mrf.quadratic import QuadraticEnergy
from mrfreg.mrf.solvers import solver_named
from mrfreg.settings import SOLVERS


def every_labelling(energy):
    return np.array(list(itertools.product(range(energy.unary.shape[1]), repeat=len(energy.unary))))


def minimum(energy):
    return min(map(energy, every_labelling(energy)))


def random_energy(seed, edges, labels, coupling=1.0):
    random = np.random.default_rng(seed)
    unary = random.random((np.max(edges) + 1, labels))
    return TableEnergy(unary, edges, coupling * random.random((len(edges), labels, labels)))


@pytest.mark.parametrize("seed", range(30))
def test_qpbo_is_persistent(seed):
    energy = random_energy(seed, list(itertools.combinations(range(6), 2)), 2, coupling=seed / 10)
    partial = qpbo(energy.unary, energy.edges, energy.tables)
    for labels in every_labelling(energy):
        assert energy(np.where(partial == UNLABELLED, labels, partial)) <= energy(labels) + 1e-5


@pytest.mark.parametrize("seed", range(10))
def test_qpbo_solves_submodular_energies_exactly(seed):
    energy = random_energy(seed, grid_edges((3, 3))[0], 2)
    energy.tables[:, [0, 1], [1, 0]] += 1
    energy.tables *= 0.2
    assert energy(qpbo(energy.unary, energy.edges, energy.tables)) == pytest.approx(minimum(energy))


@pytest.mark.parametrize("name", SOLVERS)
def test_solvers_never_do_harm_and_come_close_to_the_minimum(name):
    gaps = []
    for seed in range(25):
        energy, start = random_energy(seed, grid_edges((2, 3))[0], 3), np.zeros(6, np.int64)
        found = energy(solver_named(name)(energy, start))
        assert found <= energy(start)
        gaps.append(found - minimum(energy))
    assert np.median(gaps) < 1e-5
    assert np.mean(gaps) < 0.06


@pytest.mark.parametrize("seed", range(10))
def test_trws_is_exact_on_a_chain(seed):
    energy = random_energy(seed, grid_edges((6,))[0], 3, coupling=3)
    assert energy(solver_named("trws")(energy, np.zeros(6, np.int64))) == pytest.approx(minimum(energy))


@pytest.mark.parametrize("forward", [True, False])
@pytest.mark.parametrize("wide", [(True, True, True), (True, False, True)])
@pytest.mark.parametrize("kind", ["dense", "star", "axes"])
def test_quadratic_messages_match_full_tables(kind, wide, forward):
    random, edges = np.random.default_rng(0), grid_edges((4, 4, 4))[0]
    vectors = 1.5 * pattern(kind, 2, np.array(wide))
    assert len(vectors) == label_count(kind, 2, sum(wide))
    offsets, weights = random.normal(size=(len(edges), 3)), random.random(len(edges))
    fast = QuadraticEnergy(random.random((64, len(vectors))), edges, vectors, offsets, weights)
    tables = weights[:, None, None] * ((offsets[:, None, None] + vectors[:, None] - vectors) ** 2).sum(-1)
    slow = TableEnergy(fast.unary, edges, tables)
    messages, chosen = 5 * random.random((len(edges), len(vectors)), np.float32), np.arange(5, 140)
    expected = messages.copy()
    fast.min_convolve(messages, chosen, forward)
    slow.min_convolve(expected, chosen, forward)
    np.testing.assert_allclose(messages, expected, rtol=1e-4, atol=1e-5)
    labels = random.integers(len(vectors), size=64)
    assert fast(labels) == pytest.approx(slow(labels), rel=1e-5)
