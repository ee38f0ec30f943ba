from pathlib import Path

import click

import mrfreg
from mrfreg.cli.terminal import FILE, conclude


@click.command()
@click.argument("fixed", type=FILE)
@click.argument("examples", metavar="TRANSFORM...", type=FILE, nargs=-1, required=True)
@click.option("-o", "--output", type=FILE, required=True, help="The file to write, such as prior.npz.")
@click.option("--grid-spacing-mm", type=float, help="By default, a sixteenth of a volume's side.")
def prior(fixed: Path, examples: tuple[Path, ...], output: Path, grid_spacing_mm: float | None) -> int:
    """Learn how things usually deform, from earlier registrations to FIXED."""
    return conclude([mrfreg.learn_prior(fixed, examples, output, grid_spacing_mm=grid_spacing_mm)], [])
