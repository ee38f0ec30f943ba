import click
import numpy as np
from scipy.spatial.transform import Rotation

from benchmark.common import FOLDER, load_cases
from mrfreg.config import presets
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.io.images import read_image
from mrfreg.io.points import read_points
from mrfreg.registration import pipeline
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.linear.samples import scatter


def _register(fixed, moving, preset):
    return pipeline.register(Inputs(fixed, moving), presets.load(preset))


def _motion(rotation, shift, centre):
    matrix = np.eye(4)
    matrix[:3, :3] = rotation.as_matrix()
    matrix[:3, 3] = centre + shift - matrix[:3, :3] @ centre
    return matrix


def _direction(random):
    return Rotation.random(random_state=random).apply([1, 0, 0])


def _placed(image, motion):
    return Image(image.values, Grid(image.grid.shape, motion @ image.grid.matrix), image.dimension)


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
@click.option("--count", default=100, show_default=True)
@click.option("--seed", default=0, show_default=True)
def poses(folder, names, count, seed):
    """Rigid registration from random poses: any rotation, up to 300 mm away, 40% to 100% of the moving scan kept."""
    pairs, random, rows = [], np.random.default_rng(seed), []
    for case in load_cases(folder, names):
        if "fixed_points" not in case:
            continue
        fixed, moving = read_image(case["fixed"], "fixed image"), read_image(case["moving"], "moving image")
        points = read_points(case["fixed_points"], "point list").positions
        pairs.append(
            (case["name"], fixed, moving, points, _register(fixed, moving, "fusion").transform.to_moving(points))
        )
    for number in range(count):
        name, fixed, moving, points, usual = pairs[number % len(pairs)]
        axis, kept = random.integers(3), random.uniform(0.4, 1)
        shape, first = np.array(moving.grid.shape), np.zeros(3, int)
        shape[axis] = np.ceil(kept * shape[axis])
        first[axis] = random.integers(moving.grid.shape[axis] - shape[axis] + 1)
        part = Image(moving.values[tuple(map(slice, first, first + shape))], moving.grid.window(first, shape))
        motion = _motion(
            Rotation.random(random_state=random), random.uniform(0, 300) * _direction(random), part.grid.centre
        )
        outcome = _register(fixed, _placed(part, motion), "fusion")
        error_mm = np.linalg.norm(outcome.transform.to_moving(points) - map_points(motion, usual), axis=1).mean()
        rows.append((error_mm, bool(outcome.doubts)))
        note = "  doubtful" * bool(outcome.doubts)
        print(f"{number:3} {name:12} {kept:4.0%} of axis {axis}: {error_mm:6.2f} mm{note}", flush=True)
    errors, doubtful = map(np.array, zip(*rows, strict=True))
    print(f"Within 3 mm: {(errors <= 3).sum()} of {count}, of which doubtful: {(doubtful & (errors <= 3)).sum()}.")
    print(f"Over 10 mm: {(errors > 10).sum()}, of which not marked doubtful: {((errors > 10) & ~doubtful).sum()}.")


@click.command()
@click.argument("first")
@click.argument("second")
@click.option("--preset", default="general")
def both_ways(first, second, preset):
    """Registers two scans each way, and says how far the two results disagree over their shared anatomy."""
    images = read_image(first, "first image"), read_image(second, "second image")
    there, back = _register(*images, preset), _register(*images[::-1], preset)
    points = scatter(there.scans[0], 20_000)
    mapped = there.transform.to_moving(points)
    misses = np.linalg.norm(back.transform.to_moving(mapped) - points, axis=1)[images[1].grid.contains(mapped)]
    print(f"Mean {misses.mean():.2f} mm, largest {misses.max():.2f} mm.", *there.doubts, *back.doubts)


@click.command()
@click.argument("fixed")
@click.argument("moving")
@click.option(
    "--points", nargs=2, help="Point files for the two scans. Without them the scans must be one and the same."
)
@click.option("--preset", default="general")
@click.option("--mm", default=10.0, show_default=True)
@click.option("--degrees", default=10.0, show_default=True)
@click.option("--count", default=5, show_default=True)
def moved(fixed, moving, points, preset, mm, degrees, count):
    """Moves the moving scan in random directions, registers it, and gives the error at the points."""
    fixed, moving = read_image(fixed, "fixed image"), read_image(moving, "moving image")
    random = np.random.default_rng(0)
    for _ in range(count):
        motion = _motion(
            Rotation.from_rotvec(degrees * _direction(random), degrees=True),
            mm * _direction(random),
            moving.grid.centre,
        )
        outcome = _register(fixed, _placed(moving, motion), preset)
        here, there = (
            [read_points(path, "point list", fixed.dimension).positions for path in points]
            if points
            else [scatter(outcome.scans[0], 2000)] * 2
        )
        misses = np.linalg.norm(outcome.transform.to_moving(here) - map_points(motion, there), axis=1)
        print(f"Mean {misses.mean():.2f} mm, median {np.median(misses):.2f} mm.", *outcome.doubts, flush=True)
