"""Every solver against brute force, and the fast forms of an energy against plain numpy."""

import itertools

import maxflow
import numpy as np
import pytest

from mrfreg import InputError
from mrfreg.config.label_levels import label_count, pattern
from mrfreg.config.settings import SOLVERS
from mrfreg.mrf import marginals
from mrfreg.mrf.energy import TableCliques, TableEnergy, grid_edges, grid_runs
from mrfreg.mrf.moves import Moves
from mrfreg.mrf.network import Network
from mrfreg.mrf.qpbo import UNLABELLED, improvement, qpbo
from mrfreg.mrf.quadratic import QuadraticEnergy, energy_of
from mrfreg.mrf.reduction import Reduction
from mrfreg.mrf.solvers import solver_named, sum_product, takes_cliques, trws
from mrfreg.mrf.vectors import Differences

TREE = [(0, 3), (1, 3), (2, 5), (3, 5), (3, 4)]


def every_labelling(nodes, labels=2):
    return np.array(list(itertools.product(range(labels), repeat=nodes)))


def brute_force(energy):
    """Every labelling, and its energy from the tables alone."""
    every = every_labelling(*energy.unary.shape)
    costs = energy.unary[np.arange(every.shape[1]), every].sum(1, dtype=float)
    for nodes, tables in [(energy.edges, energy.tables), *((c.nodes, c.tables) for c in energy.cliques)]:
        costs += sum(table[*every[:, members].T] for members, table in zip(nodes, tables, strict=True))
    return every, costs


def minimum(energy):
    return brute_force(energy)[1].min()


def random_energy(seed, edges, labels, coupling=1.0, is_metric=False, order=None):
    random, count = np.random.default_rng(seed), np.max(edges) + 1
    tables = coupling * random.random((len(edges), labels, labels))
    if is_metric:
        tables = tables[:, :1, :1] * np.abs(np.arange(labels) - np.arange(labels)[:, None]) / 2
    members = np.array([random.permutation(count)[: order or 1] for _ in range(3)])
    cliques = [TableCliques(members, coupling * random.random((3, *[labels] * order)))] if order else []
    return TableEnergy(random.random((count, labels)), edges, tables, cliques)


def polynomial(slopes, edges, products, labels):
    return labels @ slopes + (labels[..., edges[:, 0]] * labels[..., edges[:, 1]]) @ products


@pytest.mark.parametrize("seed", range(30))
def test_qpbo_is_persistent(seed):
    random, every = np.random.default_rng(seed), every_labelling(6)
    problem = random.normal(size=6), np.array(list(itertools.combinations(range(6), 2))), random.normal(size=15) / 2
    partial = qpbo(*problem)
    assert (polynomial(*problem, np.where(partial == UNLABELLED, every, partial)) <= polynomial(*problem, every)).all()
    assert polynomial(*problem, improvement(*problem).astype(int)) <= polynomial(*problem, partial.clip(0))


@pytest.mark.parametrize("name", ["expansion", "swap", "fastpd"])
def test_cuts_solve_binary_submodular_energies_exactly(name):
    for seed in range(20):
        energy = random_energy(seed, grid_edges((3, 3)), 2)
        energy.tables[:, [0, 1], [1, 0]] += 1
        energy.tables *= 0.2
        assert energy(solver_named(name)(energy, np.zeros(9, int))) == pytest.approx(minimum(energy), abs=0.003)


@pytest.mark.parametrize("seed", range(20))
def test_maximum_flow_matches_pymaxflow(seed):
    random = np.random.default_rng(seed)
    edges = grid_edges((9, 8, 7)) if seed % 2 else np.sort([random.permutation(504)[:2] for _ in range(2000)])
    capacity = (random.integers(0, 2 + seed, (len(edges), 2)) * (random.random((len(edges), 2)) < 0.8)).astype("f4")
    supply = random.integers(-20, 21, 504).astype("f4")
    graph = maxflow.Graph[float]()
    graph.add_grid_tedges(graph.add_grid_nodes(504), supply.clip(0), (-supply).clip(0))
    graph.add_edges(*edges.T, *capacity.T)
    left, residual = supply.copy(), capacity.copy()
    reached = Network(504, edges).push(left, residual)
    crosses = reached[edges] & ~reached[edges[:, ::-1]]
    cut = capacity[crosses].sum() + supply[~reached].clip(0).sum() - supply[reached].clip(None, 0).sum()
    assert cut == (supply.clip(0) - left.clip(0)).sum() == graph.maxflow()
    flow = (capacity - residual)[:, 0]
    assert (residual >= 0).all()
    np.testing.assert_array_equal(np.bincount(edges.ravel(), np.outer(flow, (1, -1)).ravel(), 504), supply - left)


@pytest.mark.parametrize("order", [3, 4, 5])
@pytest.mark.parametrize("seed", range(4))
def test_reduction_keeps_every_labellings_energy(order, seed):
    random = np.random.default_rng(seed)
    nodes = np.array([random.permutation(5)[:order] for _ in range(3)])
    slopes, tables = random.normal(size=5), random.normal(size=(*[2] * order, 3))
    reduced, edges, products = Reduction(5, [nodes])(slopes, [tables])
    assert (edges.min(1) < 5).all()  # no edge joins two auxiliary variables, so each finds its best by itself
    gaps = []
    for labels in every_labelling(5):
        off = np.concatenate([labels, np.zeros(len(reduced) - 5, int)])
        base = polynomial(reduced, edges, products, off)
        gains = polynomial(reduced, edges, products, off + np.eye(len(off), dtype=int)[5:]) - base
        gaps.append(base + gains.clip(None, 0).sum() - labels @ slopes - tables[*labels[nodes.T], range(3)].sum())
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize(
    "kind", [{}, {"is_metric": True}, {"order": 3, "coupling": 0.5}, {"order": 4, "coupling": 0.5}]
)
@pytest.mark.parametrize("name", SOLVERS)
def test_solvers_never_do_harm_and_come_close_to_the_minimum(name, kind):
    start, gaps = np.zeros(6, np.int64), []
    if "order" in kind and not takes_cliques(name):
        with pytest.raises(InputError, match="pairwise"):
            solver_named(name)(random_energy(0, grid_edges((2, 3)), 3, **kind), start)
        return
    for seed in range(25):
        energy = random_energy(seed, grid_edges((2, 3)), 3, **kind)
        found = energy(solver_named(name)(energy, start))
        assert found <= energy(start)
        gaps.append((found - minimum(energy)) / (brute_force(energy)[1].mean() - minimum(energy)))
    assert min(gaps) > -1e-5
    assert np.mean(gaps) < (0.3 if name == "icm" else 0.15 if (name, kind) == ("fastpd", {}) else 0.07)


@pytest.mark.parametrize("seed", range(10))
def test_fastpd_ends_where_no_expansion_can_improve_a_metric_energy(seed):
    energy = random_energy(seed, grid_edges((7, 6)), 6, is_metric=True)
    labels = solver_named("fastpd")(energy, np.zeros(42, int), sweeps=20, tolerance=0)
    assert energy(solver_named("expansion")(energy, labels)) == pytest.approx(energy(labels), abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_a_fusion_is_no_worse_than_the_current_labelling(seed):
    energy = random_energy(seed, grid_edges((4, 4)), 4, order=3)
    current, proposal = np.random.default_rng(seed).integers(4, size=(2, 16))
    fused = Moves(energy).fuse(current, proposal)
    assert ((fused == current) | (fused == proposal)).all()
    assert energy(fused) <= energy(current) + 1e-6


@pytest.mark.parametrize("seed", range(10))
def test_trws_bound_never_falls_nor_passes_the_minimum_and_is_tight_on_a_chain(seed):
    loopy, chain = (random_energy(seed, grid_edges(shape), 3, coupling=3) for shape in ((2, 4), (6,)))
    bounds = trws.lower_bounds(loopy)
    assert (np.diff(bounds) > -1e-5).all()
    assert bounds[-1] <= minimum(loopy) + 1e-5
    assert trws.lower_bounds(chain)[-1] == pytest.approx(minimum(chain), rel=1e-5)
    assert chain(trws.solve(chain, np.zeros(6, np.int64))) == pytest.approx(minimum(chain))


@pytest.mark.parametrize("seed", range(10))
def test_beliefs_are_exact_on_a_tree(seed):
    energy = random_energy(seed, TREE, 3, coupling=2)
    every, costs = brute_force(energy)
    held = every[:, :, None] == np.arange(3)
    rises = np.where(held, costs[:, None, None], np.inf).min(0) - costs.min()
    np.testing.assert_allclose(marginals.min_marginals(energy), rises, atol=1e-5)
    chances = np.exp(-costs / 0.7)
    expected = np.einsum("n,nil->il", chances / chances.sum(), held)
    np.testing.assert_allclose(sum_product.marginals(energy, 0.7), expected, atol=1e-5)


def test_min_marginals_on_a_grid_stay_close_to_brute_force():
    found, exact = [], []
    for seed in range(10):
        energy = random_energy(seed, grid_edges((3, 3)), 3, coupling=0.6, is_metric=True)
        every, costs = brute_force(energy)
        exact.append(np.where(every[:, :, None] == np.arange(3), costs[:, None, None], np.inf).min(0) - costs.min())
        found.append(marginals.min_marginals(energy))
    assert np.corrcoef(np.ravel(found), np.ravel(exact))[0, 1] > 0.95


def test_covariance_follows_a_valley_of_low_min_marginals():
    vectors, along = pattern("dense", 4, np.ones(3, bool)).astype(float), np.array([0, 0.6, 0.8])
    rises = (((vectors - (1, 0, 0)) ** 2).sum(1) - 0.9 * (vectors @ along) ** 2)[None]
    shares = marginals.confidence(rises)
    (mean,), (spread,) = marginals.covariance(shares, vectors)
    assert shares.sum() == pytest.approx(1)
    np.testing.assert_allclose(mean, (1, 0, 0), atol=0.01)
    assert abs(np.linalg.eigh(spread)[1][:, -1] @ along) > 0.99


@pytest.mark.parametrize("forward", [True, False])
@pytest.mark.parametrize("wide", [(True, True, True), (True, False, True)])
@pytest.mark.parametrize(
    ("kind", "stencils", "power", "limit"),
    [
        ("dense", [[1, -1]], 2, np.inf),
        ("star", [[1, -1]], 2, np.inf),
        ("axes", [[1, -1]], 1, 2.0),
        ("own", [[-2, 1], [1, -2]], 2, 3.0),
    ],
)
def test_vector_energies_match_full_tables(kind, stencils, power, limit, wide, forward):
    random, edges = np.random.default_rng(0), grid_edges((4, 4, 4))
    vectors = random.normal(size=(64, 5, 3)) if kind == "own" else 1.5 * pattern(kind, 2, np.array(wide))
    labels = vectors.shape[-2]
    assert kind == "own" or labels == label_count(kind, 2, sum(wide))
    offsets, weights = random.normal(size=(len(stencils), len(edges), 3)), random.random((len(stencils), len(edges)))
    terms = Differences(edges, np.array(stencils), offsets, weights, power, limit)
    fast = energy_of(random.random((64, labels)), terms, vectors)
    assert isinstance(fast, QuadraticEnergy) == (kind == "dense")
    first, second = np.broadcast_to(vectors, (64, labels, 3))[edges.T]
    tables = 0
    for (a, b), offset, weight in zip(stencils, offsets, weights, strict=True):
        lengths = np.linalg.norm(offset[:, None, None] + a * first[:, :, None] + b * second[:, None], axis=-1)
        tables += weight[:, None, None] * np.minimum(lengths, limit) ** power
    slow, chosen = TableEnergy(fast.unary, edges, tables), np.arange(5, 140)
    for method, more in (("min_convolve", ()), ("soft_convolve", (0.5,))):
        messages = 5 * random.random((len(edges), labels), np.float32)
        expected = messages.copy()
        getattr(fast, method)(messages, chosen, forward, *more)
        getattr(slow, method)(expected, chosen, forward, *more)
        np.testing.assert_allclose(messages, expected, rtol=1e-4, atol=1e-4)
    labelling = random.integers(labels, size=64)
    assert fast(labelling) == pytest.approx(slow(labelling), rel=1e-5)


def test_triples_cost_their_second_differences():
    random, (runs, _) = np.random.default_rng(0), grid_runs((1, 4, 5), 3)
    vectors, labels = random.normal(size=(4, 3)), random.integers(4, size=20)
    terms = Differences(runs, np.array([[1, -2, 1]]), np.zeros((1, len(runs), 3)), np.ones((1, len(runs))))
    field = vectors[labels].reshape(4, 5, 3)
    expected = sum((np.diff(field, 2, axis) ** 2).sum() for axis in (0, 1))
    assert energy_of(np.zeros((20, 4)), terms, vectors)(labels) == pytest.approx(expected, rel=1e-5)


def test_message_passing_refuses_a_label_space_it_could_not_finish():
    edges, vectors = grid_edges((12, 12, 12)), pattern("dense", 6, np.ones(3, bool))
    terms = Differences(edges, np.array([[1, -1]]), np.zeros((1, len(edges), 3)), np.ones((1, len(edges))), power=1)
    with pytest.raises(InputError, match="fastpd"):
        trws.solve(energy_of(np.zeros((1728, len(vectors))), terms, vectors), np.zeros(1728, int))
