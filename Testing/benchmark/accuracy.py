import tempfile
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

import mrfreg
from benchmark.common import FOLDER, load_cases, run_register

_COLUMNS = {"error mm": ".2f", "Dice": ".3f", "folded": ".0f", "sd log J": ".2f", "seconds": ".1f", "peak GB": ".2f"}


@click.command()
@click.argument("folder", type=FOLDER)
@click.argument("names", nargs=-1)
@click.option("--preset", help="In place of each case's own.")
def cases(folder, names, preset):
    """Accuracy, folding, time and memory on the cases in FOLDER whose names match the patterns NAMES."""
    print(f"{'':20}" + "".join(f"{column:>10}" for column in _COLUMNS))
    suites, compiled = defaultdict(list), set()
    for case in load_cases(folder, names):
        case["preset"] = preset or case.get("preset", "general")
        with tempfile.TemporaryDirectory() as output:
            for _ in range(1 if case["preset"] in compiled else 2):
                status, seconds, peak_gb = run_register(case, output, "--write", "transform")
            compiled.add(case["preset"])
            if status not in (0, 3):
                raise click.ClickException(f"{case['name']} failed.")
            row = score(case, Path(output) / "transform.h5") | {"seconds": seconds, "peak GB": peak_gb}
        _print(case["name"], row, "  doubtful" * (status == 3))
        suites[case.get("suite", "all")].append(row)
    print()
    for suite, rows in suites.items():
        _print(f"{suite}, mean", {key: np.mean([row[key] for row in rows if key in row]) for key in rows[0]})


def score(case, transform):
    truth = {
        key: case[key] for key in ("fixed_points", "moving_points", "fixed_labels", "moving_labels") if key in case
    }
    figures, row = mrfreg.evaluate(case["fixed"], case["moving"], transform, **truth).figures, {}
    if "landmarks_mm" in figures:
        row["error mm"] = figures["landmarks_mm"]["mean"]
    if "structures" in figures:
        dice = {structure["name"]: structure["dice"] for structure in figures["structures"]}
        row["Dice"] = np.mean(
            [dice.get(f"Label {n}", 0) for n in case["labels"]] if "labels" in case else [*dice.values()]
        )
    if "jacobian" in figures:
        row |= {"folded": figures["jacobian"]["folded_voxels"], "sd log J": figures["jacobian"]["sd_log"]}
    return row


def _print(name, row, note=""):
    cells = (f"{row[column]:10{form}}" if column in row else " " * 10 for column, form in _COLUMNS.items())
    print(f"{name:20}{''.join(cells)}{note}", flush=True)
