import itertools
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import click
import numpy as np
import SimpleITK as sitk

from benchmark.common import FOLDER, load_cases, run_register
from benchmark.peers import timed
from mrfreg.config import presets
from mrfreg.image.grid import Grid
from mrfreg.image.sampling import Warp
from mrfreg.image.scan import Level
from mrfreg.io.images import read_image
from mrfreg.io.itk_objects import to_itk_image
from mrfreg.measures import measure_named
from mrfreg.phantom import demo_pair
from mrfreg.registration import pipeline
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime import process
from mrfreg.runtime.threads import using_threads
from mrfreg.transforms.bspline import BSpline, control_grid
from mrfreg.transforms.bspline_warp import BSplineWarp


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
def first_run(folder, names):
    """The cost of compiling: a run with an empty kernel cache, and the one after it."""
    for case in load_cases(folder, names):
        with tempfile.TemporaryDirectory() as scratch:
            runs = [
                run_register(case, f"{scratch}/out", environment={"NUMBA_CACHE_DIR": f"{scratch}/cache"})
                for _ in range(2)
            ]
        (_, first, first_gb), (_, second, second_gb) = runs
        print(
            f"{case['name']}: {first:.1f} s and {first_gb:.2f} GB, then {second:.1f} s and {second_gb:.2f} GB: "
            f"{first - second:.1f} s more"
        )


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
@click.option("--runs", default=3, show_default=True, help="Changes of stiffness, after the first run.")
def tweak(folder, names, runs):
    """From a change of stiffness in the panel to its preview, result and outputs. Needs the `test` extra and Linux."""
    from adapter import application

    application.install()
    import scenes

    for case in load_cases(folder, names):
        with tempfile.TemporaryDirectory() as scratch:
            fresh = np.median([run_register(case, scratch)[1] for _ in range(3)])
            user = scenes.User(application.Application(Path(scratch)))
            user.select(**{role: scenes.add_volume(read_image(case[role], role), role) for role in ("fixed", "moving")})
            user.choose_preset(case.get("preset", "general"))
            user.do("apply")
            user.ui.live.checked = True
            rows = np.array([_timed_change(user, 1 + (number + 1) / 10) for number in range(runs)])
            user.widget.cleanup()
        times = zip(("preview", "result in the views", "outputs"), np.median(rows, 0), strict=True)
        words = ", ".join(f"{what} {seconds:.2f} s ({seconds / fresh:.2f})" for what, seconds in times)
        print(f"{case['name']}: {words}, against {fresh:.1f} s for a fresh command-line run")


def _timed_change(user, stiffness):
    import host

    shown, display = [], user.panel.context.display
    display.preview = lambda transform: (
        type(display).preview(display, transform),
        transform.coefficients and shown.append(time.perf_counter()),
    )
    began = time.perf_counter()
    user.set("stiffness", stiffness)
    host.run_until(lambda: user.ui.cancel.enabled)
    user.wait()
    return shown[0] - began, shown[-1] - began, time.perf_counter() - began


@click.command()
@click.option("--preset", default="general")
def scale(preset):
    """Time and memory on a 512 x 512 x 600 pair of body-sized phantoms, and on a pair with a tenth of the voxels."""
    seconds = []
    for size in ((238, 238, 278), (238, 238, 278), (512, 512, 600)):
        with tempfile.TemporaryDirectory() as scratch:
            case = {"preset": preset}
            for role, image in zip(("fixed", "moving"), demo_pair(), strict=False):
                case[role] = f"{scratch}/{role}.nii"
                sitk.WriteImage(_enlarged(to_itk_image(image.values, image.grid), size), case[role])
            status, taken, peak_gb = run_register(case, f"{scratch}/out")
        seconds.append(taken)
        if len(seconds) > 1:
            print(f"{' x '.join(map(str, size))}: {taken:.1f} s, {peak_gb:.2f} GB, exit status {status}", flush=True)
    print(f"Ten times the voxels took {seconds[2] / seconds[1]:.1f} times as long.")


def _enlarged(image, size):
    """The same picture on `size` voxels, magnified so that they are about 0.8 mm."""
    extent = np.multiply(image.GetSize(), image.GetSpacing())
    finer = sitk.Resample(
        image,
        size,
        sitk.Transform(),
        sitk.sitkLinear,
        image.GetOrigin(),
        (extent / size).tolist(),
        image.GetDirection(),
        useNearestNeighborExtrapolator=True,
    )
    magnification = np.mean(size) / 240
    finer.SetSpacing((magnification * extent / size).tolist())
    finer.SetOrigin((magnification * np.array(image.GetOrigin())).tolist())
    return finer


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
@click.option("--runs", default=9, show_default=True)
def threads(folder, names, runs):
    """The deformable stage on two threads, against the mean speed of one thread on each of two cores. Needs Linux.

    A shared machine's cores can differ in speed for minutes, so one thread left where it lands is no steady baseline.
    Two processes at once, with one thread each, show the most that the second core can give.
    """
    cores = sorted(os.sched_getaffinity(0))
    for case in load_cases(folder, names):
        worker = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), process.dedicate)
        trial, numbers = partial(_deformable_seconds, folder, case["name"]), itertools.count()
        with worker() as first, worker() as second:
            rows = []
            for _ in range(runs + 1):  # the first round compiles, and runs the linear stage
                turns = (1, cores[:1]), (2, cores), (1, cores[1:2])
                row = [first.submit(trial, *turn, next(numbers)).result() for turn in turns]
                both = [pool.submit(trial, 1, cores, next(numbers)) for pool in (first, second)]
                rows.append([*row, 1 / sum(1 / one.result() for one in both)])
        before, two, after, apart = np.array(rows[1:]).T
        one = 2 / (1 / before + 1 / after)
        print(f"{case['name']}: {np.median(one):.2f} s on one thread, {np.median(two):.2f} s on two")
        comparisons = {
            "two threads": one / two,
            "two threads against the faster core": np.minimum(before, after) / two,
            "two processes": one / apart,
        }
        for words, ratios in comparisons.items():
            middle, low, high = np.percentile(ratios, (50, 25, 75))
            print(f"  {words}: {middle:.2f} times as fast, with quartiles {low:.2f} and {high:.2f}")


@cache
def _loaded(folder, name):
    (case,) = load_cases(folder, [name])
    inputs = Inputs(*(read_image(case[role], role) for role in ("fixed", "moving")))
    return partial(pipeline.register, inputs, cache=StageCache()), presets.load(case.get("preset", "general"))


def _deformable_seconds(folder, name, threads, cores, number):
    run, settings = _loaded(folder, name)
    os.sched_setaffinity(0, cores)
    with using_threads(threads):  # a new stiffness leaves only the linear stage kept
        return timed(partial(run, settings.changed({"stiffness": 1 + number / 10_000})))[1]


@click.command()
def kernels():
    """The hot kernels on one thread, beside a plain copy of the bytes that each must read and write."""
    grid = Grid((160, 160, 192), np.eye(4))
    fixed, moving = np.random.default_rng(0).random((2, *grid.shape), np.float32)
    level, spline = Level(grid, fixed, fixed >= 0), BSpline.zero(control_grid(grid, 2))
    warp = BSplineWarp(Warp(moving, np.eye(4), np.eye(3), grid.shape), spline.bases(grid), 1)
    lcc, ngf, mi = (measure_named(name)(level, level.usable) for name in ("lcc", "ngf", "mi"))
    trials = {
        "copy": (partial(np.copyto, np.empty_like(fixed), moving), 8),
        "spline and warp": (partial(warp, spline.coefficients), 20),
        "back to the nodes": (partial(warp.back, fixed), 16),
        "lcc slope": (partial(lcc.slope, moving), 24),
        "ngf slope": (partial(ngf.slope, moving), 16),
        "mi slope": (partial(mi.slope, moving), 13),
    }
    with using_threads(1):
        rates = {name: min(timed(work)[1] for _ in range(5)) * 1e9 / fixed.size for name, (work, _) in trials.items()}
    for name, (_, size) in trials.items():
        print(f"{name:18} {rates[name]:5.2f} ns a voxel; copying its {size} bytes takes {rates['copy'] * size / 8:.2f}")
