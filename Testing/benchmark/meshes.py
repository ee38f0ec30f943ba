"""Optical flow, sliding, and 2D-3D registration."""

import warnings
from collections import defaultdict
from functools import partial

import click
import numpy as np
import SimpleITK as sitk
from PIL import Image as Picture
from scipy import ndimage

import bodies
import heads
import mrfreg
from benchmark.common import FILE, FOLDER, load_cases
from benchmark.peers import timed
from mrfreg.config.settings import FLOW_METHODS
from mrfreg.io.images import read_image
from mrfreg.io.points import read_points


def _tv_l1(*frames):
    from skimage import color, registration

    return np.moveaxis(registration.optical_flow_tvl1(*map(color.rgb2gray, frames))[::-1], 0, -1)


def _dis(*frames):
    import cv2

    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
    return cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*greys, None)


def read_scene(folder):
    """The frames, the true flow, where it is known, and where that is within 4 pixels of a jump of over one."""
    frames = [np.asarray(Picture.open(folder / f"frame{n}.png").convert("RGB")) for n in (10, 11)]
    truth = np.fromfile(folder / "flow10.flo", "<f4", offset=12).reshape(*frames[0].shape[:2], 2)
    known = (np.abs(truth) < 1e9).all(-1)
    truth = truth[*ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)]
    jumps = ndimage.morphological_gradient(truth, (2, 2, 1)).max(-1) > 1
    return frames, truth, known, known & ndimage.binary_dilation(jumps, iterations=4)


@click.command()
@click.argument("folder", type=FOLDER)
def flow(folder):
    """Mean endpoint error on the Middlebury scenes in FOLDER: everywhere, and near motion boundaries."""
    methods = {name: lambda *frames, name=name: mrfreg.flow(*frames, method=name).vectors for name in FLOW_METHODS}
    mrfreg.flow(*bodies.disc_on_wall()[:2])  # compiles
    rows, form = defaultdict(list), "{:12} {:12} {:.3f} everywhere, {:.3f} at boundaries, {:.1f} s"
    for scene in sorted(path.parent for path in folder.glob("*/flow10.flo")):
        frames, truth, known, near = read_scene(scene)
        for name, method in (methods | {"TV-L1": _tv_l1, "DIS": _dis}).items():
            found, seconds = timed(partial(method, *frames))
            errors = np.linalg.norm(found - truth, axis=-1)
            rows[name].append((errors[known].mean(), errors[near].mean(), seconds))
            print(form.format(scene.name, name, *rows[name][-1]), flush=True)
    for name, found in rows.items():
        print(form.format("mean", name, *np.mean(found, 0)))


def _moving_part(result):
    """Stands in for a segmentation of the organs that breathe: what the B-spline moves by over 40% of its most."""
    volume = result.volume("displacement")
    lengths = ndimage.gaussian_filter(np.linalg.norm(volume.values, axis=-1), 4 / volume.grid.spacing_mm)
    tissue = result.images[0].values > np.mean(result.images[0].values)
    return heads.itk(type(volume)((lengths > 0.4 * np.percentile(lengths[tissue], 95)).astype(np.uint8), volume.grid))


@click.command()
@click.argument("folder", type=FOLDER, required=False)
@click.argument("names", nargs=-1)
def sliding(folder, names):
    """The layered mesh against the B-spline: on a rod that slides 10 mm in a sleeve, and on the cases in FOLDER."""
    fixed, moving, rod, *truth = bodies.sliding()
    trials = {"B-spline": {}, "one mesh": {"model": "mesh"}, "layered mesh": {"model": "mesh", "layers": rod}}
    for name, options in trials.items():
        result, seconds = timed(partial(mrfreg.register, fixed, moving, "breathing", **options))
        print(
            f"phantom, {name}: {bodies.error_near_interface(result, *truth):.2f} mm near the interface, {seconds:.0f} s"
        )
    rows = defaultdict(list)
    for case in load_cases(folder, names) if folder else ():
        points = [read_points(case[f"{role}_points"], "point list").positions for role in ("fixed", "moving")]
        for name, options in trials.items():
            options = options | ({"layers": rows["regions"].pop()} if "layers" in options else {})
            result, seconds = timed(partial(mrfreg.register, case["fixed"], case["moving"], case["preset"], **options))
            rows["regions"] += [] if options else [_moving_part(result)]
            rows[name].append((np.linalg.norm(result.to_moving(points[0]) - points[1], axis=1).mean(), seconds))
            print("{}, {}: {:.2f} mm, {:.0f} s".format(case["name"], name, *rows[name][-1]), flush=True)
    for name in trials if folder else ():
        print("mean, {}: {:.2f} mm, {:.0f} s".format(name, *np.mean(rows[name], 0)))


@click.command()
@click.argument("ct", type=FILE)
@click.option("--starts", default=20, show_default=True)
@click.option("--views", default=2, show_default=True)
def radiographs(ct, starts, views):
    """Simulates noisy radiographs of CT, at right angles, and registers it from starts within 15 mm and 10°."""
    warnings.simplefilter("ignore", mrfreg.DoubtfulResult)
    volume, image = sitk.ReadImage(ct), read_image(ct, "CT")
    targets = image.grid.points()[::4, ::4, ::4][image.values[::4, ::4, ::4] > -300][::20]
    geometry = [bodies.geometry(targets.mean(0), 90 * n) for n in range(views)]
    pictures, errors = [bodies.radiograph(volume, view, seed=n) for n, view in enumerate(geometry)], []
    for seed in range(starts):
        start = bodies.rough_start(targets.mean(0), seed)
        result, seconds = timed(partial(mrfreg.register_radiographs, volume, pictures, geometry, initial=start))
        before, after = (
            np.linalg.norm(heads.through(one)(targets) - targets, axis=1).mean() for one in (start, result.transform)
        )
        errors.append(after)
        print(
            f"{before:.1f} to {after:.2f} mm, correlation {min(result.correlations):.2f}, {seconds:.1f} s",
            *result.doubts,
            flush=True,
        )
    print(f"{np.sum(np.less(errors, 1))} of {starts} within 1 mm; median {np.median(errors):.2f} mm")
