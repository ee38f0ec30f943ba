import multiprocessing
import threading

import numba
import numpy as np
import pytest

from mrfreg.parallel import run_parts, run_slabs
from mrfreg.threads import using_threads
from mrfreg.turns import Turns


def slabs_of(count, threads, **options):
    slabs = []
    with using_threads(threads):
        run_slabs(lambda *slab: slabs.append(slab), count, **options)
    return sorted(slabs)


def test_slabs_cover_the_range_once_and_start_on_multiples():
    for count, threads, least, per_thread in np.random.default_rng(0).integers(1, (300, 9, 20, 7), (300, 4)).tolist():
        slabs = slabs_of(count, threads, least=least, per_thread=per_thread)
        assert [n for slab in slabs for n in range(*slab)] == list(range(count))
        assert all(start % least == 0 and start < stop for start, stop in slabs)


@numba.njit(nogil=True)
def tally(turns, counts):
    for part in turns:
        counts[part] += 1


@pytest.mark.parametrize("in_runs", [False, True])
@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_racing_kernels_take_each_part_once(threads, in_runs):
    for count in (0, 1, 2, 7, 500_000):
        counts = np.zeros(count, np.int64)
        with using_threads(threads):
            run_parts(tally, count, counts, in_runs=in_runs)
        assert (counts == 1).all()


def test_two_threads_work_towards_each_other_and_then_help_the_rest():
    first, second, third = map(iter, Turns.shared(9, 3))
    assert [next(first), next(second), next(second), next(first), next(third)] == [0, 5, 4, 1, 6]
    assert list(second) == [3, 2, 8, 7]
    assert list(first) == list(third) == []
    assert [list(turns) for turns in Turns.shared(9, 3, in_runs=True)] == [[0, 1, 2, 3, 4, 5], [], [6, 7, 8]]


def test_after_the_callers_error_the_helper_drops_the_rest():
    caller, both, left = threading.current_thread(), threading.Barrier(2, timeout=60), []

    def fail_on_the_caller(turns):
        both.wait()
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        left.append(sum(1 for _ in turns))

    with using_threads(2), pytest.raises(KeyboardInterrupt):
        run_parts(fail_on_the_caller, 10**7)
    assert left[0] < 10**7


def test_a_helpers_error_reaches_the_caller_and_the_helper_lives_on():
    caller, both = threading.current_thread(), threading.Barrier(2, timeout=60)

    def fail_on_the_helper(start, stop):
        both.wait()
        if threading.current_thread() is not caller:
            raise MemoryError

    with using_threads(2), pytest.raises(MemoryError):
        run_slabs(fail_on_the_helper, 2)
    assert slabs_of(2, 2) == [(0, 1), (1, 2)]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_helpers_of_its_own():
    before = slabs_of(50, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(slabs_of, (50, 2)).get(60) == before
