"""The figures behind the automatic choices: the survey, the places to distrust, and the uncertainty."""

import warnings
from collections import defaultdict

import click
import numpy as np
from scipy import ndimage, optimize, stats

import mrfreg
from benchmark.common import FOLDER, load_cases
from mrfreg.evaluation.uncertainty import WEIGHTS, squared_parts
from mrfreg.image.field_of_view import mask_blank_background
from mrfreg.image.grid import map_points
from mrfreg.io.points import read_points
from mrfreg.registration.deformable import adaptation
from mrfreg.registration.deformable.pair import Pair
from mrfreg.registration.deformable.survey import survey as survey_pair
from mrfreg.transforms.transform import Transform

_FEWEST_POINTS = 50


def _register(case, preset):
    with warnings.catch_warnings(action="ignore"):
        return mrfreg.register(case["fixed"], case["moving"], preset, fixed_mask=case.get("fixed_mask"))


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
def survey(folder, names):
    """What the trial labelling finds in each pair, and the places to distrust in its result."""
    for case in load_cases(folder, names):
        result = _register(case, "general")
        pair, labelling = Pair(*mask_blank_background(*result.scans), result.mapping.matrix), result.settings.deformable
        found = survey_pair(pair, labelling.first_grid_mm, labelling.widenings)
        places = ", ".join(f"{one['kind']} {one['size_mm']:.0f} mm" for one in result.figures["regions"])
        print(
            f"{case['name']:16} similarity {found.similarity:.2f}, motion {found.motion:.3f}, correlation "
            f"{found.correlation:.2f} ({found.texture_correlation:.2f} in texture), agreement "
            f"{found.matched.detail_agreement:.2f}, widenings {found.widenings}, "
            f"likeness {adaptation.likeness(found):.2f}",
            places,
            flush=True,
        )


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
def uncertainty(folder, names):
    """The stated uncertainty against the true errors, in each suite with the weights fitted on all the others."""
    suites, unbent = defaultdict(list), defaultdict(list)
    for case in load_cases(folder, names):
        if "fixed_points" not in case:
            continue
        points = [read_points(case[key], "point list").positions for key in ("fixed_points", "moving_points")]
        if len(points[0]) >= _FEWEST_POINTS:
            result = _register(case, "fusion" if case.get("preset") == "fusion" else "general")
            suites[case["suite"]].append(_parts_and_errors(result.scans, result.mapping, *points))
            if result.mapping.deformation:
                unbent[case["suite"]].append(_parts_and_errors(result.scans, Transform(result.mapping.matrix), *points))
    weights = {name: _fitted([pairs for other, pairs in suites.items() if other != name]) for name in suites}
    _print_scores(suites, weights)
    print("Fitted on all:", dict(zip(WEIGHTS, _fitted(suites.values()).round(2).tolist(), strict=True)))
    if unbent:
        print("The rigid stage alone, where the anatomy has bent:")
        _print_scores(unbent, weights)


def _parts_and_errors(scans, transform, fixed, moving):
    nodes, parts = squared_parts(*scans, transform)
    index = map_points(nodes.inverse, fixed).T
    squares = [ndimage.map_coordinates(parts[key], index, order=1, mode="nearest") for key in ("misfit", *WEIGHTS)]
    return np.array(squares), np.linalg.norm(transform.to_moving(fixed) - moving, axis=1)


def _print_scores(suites, weights):
    rows = {}
    for name, pairs in suites.items():
        stated = [(_stated(weights[name], squares), errors) for squares, errors in pairs]
        rows[name] = np.mean([(stats.spearmanr(*one)[0], np.mean(one[1] < 2 * one[0])) for one in stated], 0)
    for name, (rank, covered) in (rows | {"mean": np.mean(list(rows.values()), 0)}).items():
        print(f"{name:16} rank correlation {rank:6.3f}, under twice the stated {covered:4.0%}")


def _stated(weights, squares):
    return np.sqrt(squares[0] + weights**2 @ squares[1:])


def _fitted(suites):
    """Least squares on logarithms. A pair's overall level counts a tenth, since its truth has an error of its own.

    To understate is the worse fault, and counts four times as much.
    """

    def cost(logs):
        total = 0
        for pairs in suites:
            for squares, errors in pairs:
                misses = np.log((errors + 0.1) / (_stated(np.exp(logs), squares) + 0.1))
                total += (misses.var() + (0.4 if misses.mean() > 0 else 0.1) * misses.mean() ** 2) / len(pairs)
        return total

    return np.exp(optimize.minimize(cost, np.full(len(WEIGHTS), -1.0), bounds=[(-5, 2)] * len(WEIGHTS)).x)
