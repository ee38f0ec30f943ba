import multiprocessing
import threading

import numpy as np
import pytest

from mrfreg.parallel import run_slabs
from mrfreg.threads import using_threads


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
