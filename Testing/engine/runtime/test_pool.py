import os

import pytest

from commands import KILL
from mrfreg.runtime.pool import Crashed, Pool


def test_a_task_that_kills_its_process_fails_alone():
    def work(number):
        return os.kill(os.getpid(), KILL) if number == 2 else number

    with Pool(2) as pool:
        assert list(pool.map(work, zip(range(6)), if_crashed=lambda error: "lost")) == [0, 1, "lost", 3, 4, 5]
        with pytest.raises(Crashed):
            list(pool.map(work, [(2,)]))
