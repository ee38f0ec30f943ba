import warnings
from dataclasses import replace
from pathlib import Path

import click

from mrfreg.cli.terminal import FILE, conclude
from mrfreg.config.settings import OUTPUT_GRIDS
from mrfreg.errors import DoubtfulResult, InputError
from mrfreg.io import destination


@click.command()
@click.argument("transform", type=FILE)
@click.argument("source", metavar="INPUT", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, help="The file to write.")
@click.option("--reference", type=FILE, help="The image whose grid the result takes. Points need none.")
@click.option("--inverse", is_flag=True, help="Carry from the fixed scan to the moving one.")
@click.option("--labels", is_flag=True, help="Never interpolate between values. Most label maps are recognised anyway.")
@click.option(
    "--grid",
    type=click.Choice(list(OUTPUT_GRIDS)),
    default="reference",
    help="fine keeps all detail; whole also all anatomy.",
)
def apply(
    transform: Path, source: Path, output: Path, reference: Path | None, inverse: bool, labels: bool, grid: str
) -> int:
    """Carry an image, label map or point list from the moving scan to the fixed one."""
    from mrfreg.api import transforming
    from mrfreg.io import images, points

    destination.check(output.parent, [output.name], [transform, source, reference])
    if transforming.is_points(source) != transforming.is_points(output):
        kind = (
            "points go to .csv, .fcsv or .mrk.json"
            if transforming.is_points(source)
            else "an image goes to .nii.gz, .nrrd or .mha"
        )
        raise InputError(f"The output's name does not suit the input: {kind}.")
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", DoubtfulResult)
        carried = transforming.apply(transform, source, reference, inverse=inverse, labels=labels, grid=grid)
    with destination.staged(output.parent) as scratch:
        if transforming.is_points(source):
            points.write_points(
                replace(points.read_points(source, "point list", 2), positions=carried), scratch / output.name
            )
        else:
            images.write_image(carried, scratch / output.name)
    return conclude([output], [str(one.message) for one in raised if one.category is DoubtfulResult])
