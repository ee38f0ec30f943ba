import multiprocessing
import threading
import time

import numpy as np
import pytest

from mrfreg.runtime.parallel import run_slabs
from mrfreg.runtime.threads import usable_cores, using_threads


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


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_racing_threads_take_each_slab_once(threads):
    def tally(start, stop, counts):
        counts[start:stop] += 1

    for count in (0, 1, 2, 7, 500_000):
        counts = np.zeros(count, np.int64)
        with using_threads(threads):
            run_slabs(tally, count, counts, per_thread=500)
        assert (counts == 1).all()


def test_after_the_callers_error_no_work_is_still_going_on():
    caller, both, running = threading.current_thread(), threading.Barrier(2, timeout=60), []

    def fail_on_the_caller(start, stop):
        running.append(start)
        both.wait()
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        time.sleep(0.05)
        running.remove(start)

    with using_threads(2), pytest.raises(KeyboardInterrupt):
        run_slabs(fail_on_the_caller, 2)
    assert len(running) == 1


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


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, files, most):
    unlimited = usable_cores(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == min(unlimited, most)
