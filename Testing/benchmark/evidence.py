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
    suites = defaultdict(list)
    for case in load_cases(folder, names):
        if "fixed_points" not in case:
            continue
        fixed, moving = (read_points(case[key], "point list").positions for key in ("fixed_points", "moving_points"))
        if len(fixed) >= _FEWEST_POINTS:
            result = _register(case, "fusion" if case.get("preset") == "fusion" else "general")
            nodes, parts = squared_parts(*result.scans, result.mapping)
            index = map_points(nodes.inverse, fixed).T
            squares = np.array(
                [ndimage.map_coordinates(parts[key], index, order=1, mode="nearest") for key in ("misfit", *WEIGHTS)]
            )
            suites[case["suite"]].append((squares, np.linalg.norm(result.to_moving(fixed) - moving, axis=1)))
    rows = []
    for name, pairs in suites.items():
        weights = _fitted([others for other, others in suites.items() if other != name])
        stated = [(_stated(weights, squares), errors) for squares, errors in pairs]
        rows.append(np.mean([(stats.spearmanr(*one)[0], np.mean(one[1] < 2 * one[0])) for one in stated], 0))
        print(f"{name:16} rank correlation {rows[-1][0]:5.2f}, under twice the stated {rows[-1][1]:4.0%}")
    print("{:16} rank correlation {:5.2f}, under twice the stated {:4.0%}".format("mean", *np.mean(rows, 0)))
    print("Fitted on all:", dict(zip(WEIGHTS, _fitted(suites.values()).round(2).tolist(), strict=True)))


def _stated(weights, squares):
    return np.sqrt(squares[0] + weights**2 @ squares[1:])


def _fitted(suites):
    """Least squares on logarithms. A pair's overall level counts a tenth, since its truth has an error of its own."""

    def cost(logs):
        total = 0
        for pairs in suites:
            for squares, errors in pairs:
                misses = np.log((errors + 0.1) / (_stated(np.exp(logs), squares) + 0.1))
                total += (misses.var() + 0.1 * misses.mean() ** 2) / len(pairs)
        return total

    return np.exp(optimize.minimize(cost, np.full(len(WEIGHTS), -1.0), bounds=[(-5, 2)] * len(WEIGHTS)).x)
