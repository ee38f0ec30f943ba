"""The thesis's 2D figures."""

import time

import click
import numpy as np

import planes
from benchmark.common import FOLDER, load_cases
from mrfreg.config import presets
from mrfreg.io.images import read_image
from mrfreg.registration import pipeline
from mrfreg.registration.inputs import Inputs
from mrfreg.transforms.bspline import BSpline
from mrfreg.transforms.resample import resample_volume
from mrfreg.transforms.transform import Transform

_WEIGHTS = (0.1, 0.03), (0.02, 0.3), (0.003, 1)
"""Of the regulariser and of the points."""


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
def pointwise(folder, names):
    """Figure 4.2: regional against pointwise mutual information, at several weights, down to an 8-pixel grid.

    Each pair is aligned rigidly, and the middle slice of its fixed scan is then bent by a known warp.
    """
    for case in load_cases(folder, names):
        print(case["name"])
        images = [read_image(case[role], role) for role in ("fixed", "moving")]
        aligned = pipeline.register(Inputs(*images), presets.load("fusion"))
        to_scan = np.eye(4)
        to_scan[:3, 3] = aligned.scans[0].anatomy_points.mean(0) - planes.GRID.centre + (0, 0, 15)
        bent = BSpline.through(planes.GRID, planes.ripple(planes.GRID.points()) - planes.GRID.points())
        maps = Transform(to_scan, bent), Transform(aligned.transform.matrix @ to_scan)
        _compare_measures(*(resample_volume(image, by, planes.GRID) for image, by in zip(images, maps, strict=True)))


def _compare_measures(fixed, moving):
    changes = {"deformable.first_grid_mm": 32, "grid_spacing_mm": 8, "deformable.levels": 3, "deformable.cycles": 8}
    changes |= {"deformable.pattern": "star", "deformable.reach_mm": 8, "deformable.cell_voxels": 8}
    for measure in ("mi", "pmi"):
        rows = []
        for smoothness in (0.02, 0.02, 0.04, 0.07, 0.12, 0.2, 0.35, 0.6):
            began, own = time.perf_counter(), {"deformable.measure": measure, "deformable.smoothness": smoothness}
            found = planes.register(fixed, moving, changes | own)
            seconds, field = time.perf_counter() - began, found.deformation.coefficients[1:, 0, 8:-8, 8:-8]
            roughness = np.sqrt(sum(np.mean(np.diff(field, 2, axis) ** 2) for axis in (1, 2)))
            rows.append((planes.error(found, planes.ripple), roughness, seconds, smoothness))
        for row in rows[1:]:  # the first run compiles
            print("  {:4} error {:.2f}, roughness {:.2f} pixels, {:.2f} s, weight {}".format(measure, *row))


@click.command()
def curvature():
    """Figures 4.3 and 4.4: the error in pixels when only the middle of the image shows a rotation or a scaling.

    Each regulariser gets the best of three weights.
    """
    kinds = ("elastic", "absolute"), ("elastic", "quadratic"), ("curvature", "quadratic"), ("triples", "quadratic")
    print(f"{'':24}", *(f"{regularizer + ', ' + penalty:>22}" for regularizer, penalty in kinds))
    for by_points in (True, False):
        for truth in (planes.turn, planes.scaling):
            errors = (min(planes.linear_recovery(truth, *kind, by_points, w) for w in _WEIGHTS) for kind in kinds)
            name = f"{truth.__name__}, by {'points' if by_points else 'intensities'}"
            print(f"{name:24}", *(f"{error:22.2f}" for error in errors), flush=True)


@click.command()
@click.option("--count", default=8, show_default=True)
def prior(count):
    """Figure 4.5: the error in pixels on spoilt targets, with a learned prior and at the best stiffness without one."""
    fixed, learned = planes.plane(seed=1), planes.learned_prior()
    for noise, hidden in ((0, 0), (0.5, 0), (1, 0), (0, 0.3), (0.5, 0.3)):
        trials = [(planes.beat(n), planes.target(planes.beat(n), noise, hidden, n)) for n in range(count)]

        def mean_error(changes, trials=trials, **more):
            changes = planes.PRIOR_SETTINGS | changes
            return np.mean([planes.error(planes.register(fixed, one, changes, **more), true) for true, one in trials])

        plain, guided = min(mean_error({"stiffness": s}) for s in (0.3, 1, 3, 10)), mean_error({}, prior=learned)
        print(
            f"noise {noise:4.0%}, hidden {hidden:3.0%}: {plain:.2f} without, {guided:.2f} with ({guided / plain:.2f})"
        )
