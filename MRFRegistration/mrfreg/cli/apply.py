import warnings
from pathlib import Path
from typing import Any

import click

import mrfreg
from mrfreg.cli import options
from mrfreg.cli.terminal import FILE, conclude, show_warning
from mrfreg.config.settings import OUTPUT_GRIDS
from mrfreg.errors import DoubtfulResult


@click.command()
@click.argument("transform", type=FILE)
@click.argument("source", metavar="INPUT", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, help="The file to write, or a folder for a DICOM series.")
@click.option("--reference", type=FILE, help="The image whose grid the result takes. Points need none.")
@options.series("input", "reference")
@click.option("--inverse", is_flag=True, help="Carry from the fixed scan to the moving one.")
@click.option("--labels", is_flag=True, help="Never interpolate between values. Most label maps are recognised anyway.")
@click.option("--interpolation", metavar="nearest|linear|cubic", help="By default nearest for labels, else linear.")
@click.option("--fill", type=float, metavar="VALUE", help="Beyond the input. By default air for CT, and otherwise 0.")
@click.option(
    "--grid",
    type=click.Choice(list(OUTPUT_GRIDS)),
    default="reference",
    help="fine keeps all detail; whole also all anatomy.",
)
def apply(output: Path, **given: Any) -> int:
    """Carry an image, dose, segmentation or point list from the moving scan to the fixed one."""
    with warnings.catch_warnings(record=True, action="always", category=DoubtfulResult) as raised:
        mrfreg.apply(output=output, **given)
    for one in raised:
        show_warning(one.message, one.category)
    return conclude([output], [str(one.message) for one in raised if one.category is DoubtfulResult])
