"""The solvers and label spaces, on real scans."""

import time
from collections import defaultdict

import click
import numpy as np

from benchmark.common import FOLDER, load_cases
from mrfreg.config import presets
from mrfreg.config.label_levels import label_levels
from mrfreg.config.settings import SOLVERS
from mrfreg.io.images import read_image
from mrfreg.io.points import read_points
from mrfreg.mrf.solvers import solver_named, trws
from mrfreg.registration import pipeline
from mrfreg.registration.deformable import labelling
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.progress import Progress
from mrfreg.runtime.threads import using_threads
from mrfreg.transforms.bspline import BSpline, control_grid


def _inputs(case):
    return Inputs(*(read_image(case[role], role) for role in ("fixed", "moving", "fixed_mask") if role in case))


def _points(case):
    return [read_points(case[f"{role}_points"], "point list").positions for role in ("fixed", "moving")]


def _energies(case, preset):
    """The first labelling problem on each of the preset's levels, at least two, but for those too large to wait for."""
    settings = presets.load(preset)
    settings = settings.changed({"deformable.levels": max(settings.deformable.levels, 2)})
    linear = pipeline.register(_inputs(case), settings.changed({"model": settings.linear.model}))
    pair = Pair(*linear.scans, linear.transform.matrix)
    for number, level in enumerate(label_levels(settings)):
        nodes = control_grid(pair.region, level.grid_mm)
        if np.prod(nodes.shape) < 60_000:
            before = labelling.label_control_points(pair, settings.changed({"deformable.levels": number}), Progress())
            spline = before.refitted(nodes) if before else BSpline.zero(nodes)
            yield labelling.LevelProblem(pair, nodes, spline, level, settings).step(spline, 1.0)


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
@click.option("--preset", help="In place of each case's own.")
def solvers(folder, names, preset):
    """Energy and time of every solver on one thread, summed over the same real energies, beside TRW-S's bound."""
    totals, is_compiled = defaultdict(lambda: np.zeros(2)), False
    for case in load_cases(folder, names):
        for step in _energies(case, preset or case["preset"]):
            print("{}: {:,} nodes, {} labels".format(case["name"], *step.energy.unary.shape), flush=True)
            totals["no move"][0] += step.energy(step.stay)
            totals["lower bound"][0] += trws.lower_bounds(step.energy)[-1]
            for name in SOLVERS:
                with using_threads(1):
                    for _ in range(1 if is_compiled else 2):
                        began, labels = time.perf_counter(), solver_named(name)(step.energy, step.stay)
                totals[name] += step.energy(labels), time.perf_counter() - began
            is_compiled = True
    bound, possible = totals["lower bound"][0], totals["no move"][0] - totals["lower bound"][0]
    print(f"{'':14}{'energy':>10}{'over bound':>12}{'gain missed':>13}{'seconds':>9}")
    for name, (energy, seconds) in sorted(totals.items(), key=lambda item: item[1][0]):
        print(f"{name:14}{energy:10.2f}{energy / bound - 1:12.2%}{(energy - bound) / possible:13.1%}{seconds:9.2f}")


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
def adaptive(folder, names):
    """The thesis's §4.3.1: label spaces that adapt by themselves, against hand-set refinement factors. No polish."""
    common = {"polish.levels": 0, "grid_spacing_mm": 8, "deformable.smoothness": 0.02, "deformable.cycles": 6}
    common |= {"deformable.levels": 2, "deformable.pattern": "star", "deformable.steps": 1, "deformable.reach_mm": 8}
    trials = {f"refinement {factor}": {"deformable.refinement": factor} for factor in (0.2, 0.33, 0.5, 0.66, 0.8)}
    trials |= {"adaptive": {"deformable.labels": "adaptive"}}
    trials |= {"gradient": {"deformable.labels": "gradient", "deformable.steps": 3}}
    rows = defaultdict(list)
    for case in load_cases(folder, names):
        cache, inputs, (fixed, moving) = StageCache(), _inputs(case), _points(case)
        pipeline.register(
            inputs, presets.resolve(case["preset"], {"deformable.levels": 0, "polish.levels": 0}), cache=cache
        )
        for name, changes in trials.items():
            began = time.perf_counter()
            found = pipeline.register(inputs, presets.resolve(case["preset"], common | changes), cache=cache).transform
            rows[name].append(
                (np.linalg.norm(found.to_moving(fixed) - moving, axis=1).mean(), time.perf_counter() - began)
            )
    for name, found in rows.items():
        print("{:16} {:.2f} mm, {:.1f} s".format(name, *np.mean(found, 0)))
