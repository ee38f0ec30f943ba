"""congeal, stitch, sequence and batch."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

import mrfreg
from mrfreg.cli import options
from mrfreg.cli.terminal import FILE, conclude, progress_bar
from mrfreg.config.settings import SCHEMES
from mrfreg.errors import InputError
from mrfreg.io import destination

_IMAGES = click.argument("images", metavar="IMAGE...", type=FILE, nargs=-1, required=True)


@click.command()
@_IMAGES
@options.folder
@options.preset(None)
@options.model
@options.measure
@click.option("--scheme", type=click.Choice(list(SCHEMES)), help="pairs is the paper's, and slow; mean is the default.")
@click.option("--join", is_flag=True, help="Add the images to the group already in DIR, which stays as it is.")
@options.pool
def congeal(images: tuple[Path, ...], output: Path, join: bool, **given: Any) -> int:
    """Align a group of images to one another, by default affinely."""
    given = {key: value for key, value in given.items() if value not in (None, {})}
    if join and (extra := sorted(set(given) - {"processes"})):
        raise InputError(f"A scan joins with the group's own settings, so leave out the {extra[0]}.")
    with progress_bar() as listener:
        if join:
            result = mrfreg.join_group(output, images, progress=listener)
        else:
            result = mrfreg.congeal(images, output, progress=listener, **given)
    worst = max(range(len(images)), key=result.outlier_scores.__getitem__)
    click.echo(
        f"Image {worst + result.first_number} has the highest outlier score: {result.outlier_scores[worst]:.2f}."
    )
    return conclude([output], result.doubts)


@click.command()
@_IMAGES
@options.file
@options.preset("stitching")
def stitch(images: tuple[Path, ...], output: Path, **given: Any) -> int:
    """Join overlapping MR stations, in any order, into one volume."""
    from mrfreg.io.images import check_name, write_image

    destination.check(output.parent, [output.name], images)
    check_name(output, 2)
    with progress_bar() as listener:
        result = mrfreg.stitch(images, progress=listener, **given)
    with destination.staged(output.parent) as scratch:
        write_image(result.image, scratch / output.name)
    return conclude([output], result.doubts)


@click.command()
@_IMAGES
@options.folder
@options.series("")
@click.option("--reference", default="0", metavar="FRAME|mean", help="Frames count from 0, which is the default.")
@click.option("--labels", type=FILE, help="A label map to carry through every frame.")
@click.option("--labels-frame", type=int, help="The frame that it was drawn on; by default the reference.")
@click.option("--warped", is_flag=True, help="Also write each frame aligned to the reference.")
@options.preset("general")
@options.model
@options.measure
@options.pool
def sequence(images: tuple[Path, ...], output: Path, **given: Any) -> int:
    """Align the frames of a 4D file or DICOM export, or one file for each, to one frame or to their mean."""
    with progress_bar() as listener:
        result = mrfreg.register_sequence(images, output, progress=listener, **given)
    return conclude([output], result.doubts)


@click.command()
@click.argument("table", type=FILE)
@options.folder
@options.preset("general")
@options.model
@options.measure
@options.write
@options.pool
def batch(table: Path, output: Path, **given: Any) -> int:
    """Register every pair in a CSV table with the columns fixed and moving. A rerun resumes."""
    with progress_bar() as listener:
        entries = mrfreg.batch(table, output, progress=listener, **given)
    counts = Counter(entry.status for entry in entries)
    click.echo(", ".join(f"{count} {status}" for status, count in counts.items()) + ".")
    doubts = [f"Pair {entry.pair}: {entry.message}" for entry in entries if entry.status == "doubtful"]
    status = conclude([output / "summary.csv"], doubts)
    if failures := [f"Pair {entry.pair} failed: {entry.message}" for entry in entries if entry.status == "failed"]:
        raise InputError("\n".join(failures))
    return status
