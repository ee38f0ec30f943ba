"""Shortens the first run: other processes compile the kernels of its later stages while it works on the earlier ones.

Numba compiles on one thread. The processes share nothing with the run but the cache, so it never waits for them.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from mrfreg.image.grid import Grid
from mrfreg.image.sampling import Warp
from mrfreg.image.scan import Level
from mrfreg.measures import Cells, measure_named
from mrfreg.regularizers import jacobian, membrane
from mrfreg.regularizers.bending import Bending
from mrfreg.runtime import jit
from mrfreg.runtime.threads import thread_count
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.bspline_warp import BSplineWarp

_MOST_PROCESSES = 3
_BOOT = (
    "import sys; from mrfreg.runtime import process; process.dedicate(); "
    "from mrfreg.registration import compiling; compiling.compile_share(*map(int, sys.argv[1:]))"
)


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Only for a process of our own, in which `sys.executable` is a Python. Nothing starts while the cache is whole."""
    count = min(thread_count() - 1, _MOST_PROCESSES)
    processes: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        environment, nowhere = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}, subprocess.DEVNULL
        with suppress(OSError):
            for number in range(count):
                command = [sys.executable, "-P", "-c", _BOOT, str(number), str(count)]
                processes.append(
                    subprocess.Popen(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                )

    jit.at_first_miss.append(start)
    try:
        yield
    finally:
        jit.at_first_miss.clear()
        for process in processes:
            process.kill()
            process.wait()


def compile_share(number: int, count: int) -> None:
    for call in _calls()[number::count]:
        call()


def _calls() -> list[Callable[[], object]]:
    """Each uses some kernels on a tiny image. The labelling's come last, since the run itself gets to them first."""
    grid = Grid((12, 12, 12), np.eye(4)[:, [2, 1, 0, 3]])
    values, points = np.random.default_rng(0).random(grid.shape, np.float32), grid.corners
    level, spline = Level(grid, values, values >= 0), BSpline.zero(control_grid(grid, 4))
    nodes, spacing_mm, gradient = spline.coefficients, spline.grid.spacing_mm, spline.coefficients.copy()
    warp = BSplineWarp(Warp(values, np.eye(4), np.eye(3), grid.shape), spline.bases(grid), 1)
    cells = Cells(np.full(3, 4), np.zeros((1, 3), np.int64), np.zeros(3, np.int64))

    def slope(name: str) -> object:
        measure = measure_named(name)(level, level.usable)
        measure.adapt(values)
        return measure.add_slope(values, 1.0, values.copy())

    return [
        lambda: slope("lcc"),
        lambda: (slope("ngf"), slope("mi")),
        lambda: membrane.add_gradient(nodes, spacing_mm, 1.0, 1.0, gradient),
        lambda: jacobian.add_gradient(nodes, spacing_mm, 1.0, 1.0, gradient),
        lambda: Bending(spline.grid.shape, spacing_mm, 1.0).add_gradient(nodes, gradient),
        lambda: spline.determinants_on(grid),
        lambda: (spline.at(points), spline.invert_points(points)),
        lambda: measure_named("mind")(level, level.usable).node_costs(values, cells),
        lambda: warp.back(warp(nodes)),
    ]
