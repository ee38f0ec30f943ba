import tempfile
import time
from pathlib import Path

import click
import numpy as np
import SimpleITK as sitk

from benchmark.common import FOLDER, load_cases, run_register
from mrfreg.applications.phantom import demo_pair
from mrfreg.io.images import read_image
from mrfreg.io.itk import to_itk_image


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
    """From a change of stiffness in the panel to its first preview and its result. Needs the `test` extra and Linux."""
    from adapter import application

    application.install()
    import scenes

    for case in load_cases(folder, names):
        with tempfile.TemporaryDirectory() as scratch:
            fresh = np.median([run_register(case, scratch)[1] for _ in range(3)])
            user = scenes.User(application.Application(Path(scratch)))
            user.select(**{role: scenes.add_volume(read_image(case[role], role), role) for role in ("fixed", "moving")})
            user.choose("preset", case.get("preset", "general").capitalize())
            user.do("apply")
            user.ui.live.checked = True
            rows = np.array([_timed_change(user, 1 + (number + 1) / 10) for number in range(runs)])
            user.widget.cleanup()
        preview, finished = np.median(rows[:, :2], 0)
        print(
            f"{case['name']}: preview {preview:.2f} s, finished {finished:.1f} s, which is "
            f"{finished / fresh:.2f} of a fresh command-line run ({fresh:.1f} s); "
            f"the worker held {rows[min(2, runs - 1), 2]:.2f} GB early on and {rows[-1, 2]:.2f} GB at the end"
        )


def _timed_change(user, stiffness):
    from adapter import application

    shown, display = [], user.panel.context.display
    display.preview = lambda transform: (
        type(display).preview(display, transform),
        transform.coefficients and shown.append(time.perf_counter()),
    )
    began = time.perf_counter()
    user.set("stiffness", stiffness)
    application.run_until(lambda: user.ui.cancel.enabled)
    user.wait()
    finished = time.perf_counter()
    pages = int(Path(f"/proc/{user.worker.process_id}/statm").read_text().split()[1])
    return shown[0] - began, finished - began, pages * 4096 / 1e9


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
