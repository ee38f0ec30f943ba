"""Whole registrations by several methods, side by side."""

import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import SimpleITK as sitk

from benchmark.accuracy import score
from benchmark.common import FOLDER, load_cases, run_register
from benchmark.peers import run_peer
from mrfreg.io.images import read_image

_COMPILED = set()


def ours(*words, preset=None):
    """A method that runs `mrfreg register`. Its first run on each preset is repeated, since that one compiles."""

    def run(case, folder):
        case = case | ({"preset": preset} if preset else {})
        for _ in range(1 if case.get("preset") in _COMPILED else 2):
            _, seconds, _ = run_register(case, str(folder), "--write", "transform", *words)
        _COMPILED.add(case.get("preset"))
        return folder / "transform.h5", seconds

    return run


def peer(name):
    return lambda case, folder: run_peer(name, case, folder)


def compare(cases, methods):
    """Prints each run, and then each suite's means. Returns the rows by suite and method."""
    rows = defaultdict(list)
    for case in cases:
        for name, method in methods.items():
            with tempfile.TemporaryDirectory() as folder:
                try:
                    transform, seconds = method(case, Path(folder))
                except subprocess.CalledProcessError:
                    print(f"{case['name']:14}{name:18} gave up", flush=True)
                    continue
                row = score(case, transform) | {"seconds": seconds}
            rows[case.get("suite", "all"), name].append(row)
            print(f"{case['name']:14}{name:18}", *(f"{key} {value:.3g} " for key, value in row.items()), flush=True)
    print()
    for (suite, name), found in rows.items():
        cells = [f"{key} {np.mean([row.get(key, 0) for row in found]):.3g} " for key in found[0]]
        if errors := [row["error mm"] for row in found if "error mm" in row]:
            cells.append(f"median {np.median(errors):.3g}  within 3 mm {np.sum(np.less(errors, 3))} of {len(errors)}")
        print(f"{suite:14}{name:18}", *cells)
    return rows


def _sets(**changes):
    return [word for key, value in changes.items() for word in ("--set", f"{key.replace('__', '.')}={value}")]


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
def discrete(folder, names):
    """The thesis's table 4.1: labelling against gradient descent, between brains."""
    descent = _sets(deformable__levels=0, polish__levels=4, polish__voxel_mm=1.5, grid_spacing_mm=3)
    methods = {
        "affine": ours("--model", "affine", preset="classic"),
        "classic": ours(preset="classic"),
        "our descent": ours(*descent, preset="brain"),
        "elastix": peer("elastix"),
    }
    compare(load_cases(folder, names), methods)


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
def linear(folder, names):
    """The thesis's table 4.2: the linear CRF beside downhill simplex and elastix."""
    alone = _sets(linear__search="local", linear__measure="ecc", linear__reach_mm=16, linear__reach_degrees=16)

    def from_centres(case, folder):
        """As the other two start."""
        fixed, moving = (read_image(case[role], role).grid.centre for role in ("fixed", "moving"))
        sitk.WriteTransform(sitk.TranslationTransform(3, (moving - fixed).tolist()), str(folder / "start.h5"))
        return ours(*alone, *_sets(linear__levels=4), "--initial", folder / "start.h5")(case, folder)

    methods = {
        "search and CRF": ours(),
        "CRF alone": from_centres,
        "simplex": peer("simplex"),
        "elastix": peer("elastix"),
    }
    compare([case | {"model": "rigid", "preset": "fusion"} for case in load_cases(folder, names)], methods)


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
@click.option("--plot", type=click.Path(), help="Where to draw accuracy against time.")
def peers(folder, names, plot):
    """Us, with each case's preset, beside elastix, ANTs and greedy."""
    methods = {"mrfreg": ours(), "elastix": peer("elastix"), "ANTs": peer("ants"), "greedy": peer("greedy")}
    rows = compare(load_cases(folder, names), methods)
    if plot:
        draw(rows, plot)


def draw(rows, path):
    from matplotlib.figure import Figure

    suites, names = (list(dict.fromkeys(part)) for part in zip(*rows, strict=True))
    columns = min(len(suites), 4)
    figure = Figure((1.5 + 2.8 * columns, 2.8 * -(-len(suites) // 4)), layout="constrained")
    for number, suite in enumerate(suites):
        axes = figure.add_subplot(-(-len(suites) // 4), columns, number + 1)
        key = "Dice" if "Dice" in rows[suite, names[0]][0] else "error mm"
        for name, marker in zip(names, "os^D", strict=False):
            means = [np.mean([row[column] for row in rows[suite, name]]) for column in ("seconds", key)]
            axes.plot(*means, marker, label=None if number else name, markersize=8)
        axes.set(title=suite, xscale="log", xlim=(0.5, 300), xlabel="seconds", ylabel=key)
        axes.margins(y=0.15)
        axes.yaxis.set_inverted(key != "Dice")
    figure.legend(loc="outside right center", title="Best is top left")
    figure.savefig(path, dpi=90)
