from pathlib import Path
from typing import Any

import click

import mrfreg
from mrfreg.cli import options
from mrfreg.cli.terminal import FILE, conclude, progress_bar
from mrfreg.config.settings import ATLAS_METHODS
from mrfreg.errors import InputError
from mrfreg.io import destination


class _TakesLists(click.Command):
    """Reads `--images A B` as `--images A --images B`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words, flag = list[str](), None
        for word in args:
            flag = word if word in ("--images", "--labels") else None if word.startswith("-") else flag
            if word != flag:
                words += [word] if flag is None else [flag, word]
        return super().parse_args(ctx, words)


@click.group()
def atlas() -> None:
    """Build an atlas from labelled scans, or segment a scan with one."""


@atlas.command(cls=_TakesLists)
@click.option("--images", type=FILE, multiple=True, required=True, metavar="FILE...", help="The training scans.")
@click.option("--labels", type=FILE, multiple=True, required=True, metavar="FILE...", help="In the same order.")
@options.folder
@click.option("--name", "names", multiple=True, metavar="VALUE=NAME", callback=options.pairs_of, help="Names a label.")
@click.option("--without-scans", is_flag=True, help="Leave the training scans out of the atlas, and with them fusion.")
@options.preset("group")
@options.pool
def build(names: dict[str, str], without_scans: bool, **given: Any) -> int:
    """Make an unbiased mean, its variance and the labels' probabilities."""
    if not all(value.isdecimal() for value in names):
        raise InputError("--name takes a label's value and its name, as in 1=Liver.")
    named = {int(value): name for value, name in names.items()}
    with progress_bar() as listener:
        result = mrfreg.build_atlas(names=named, with_scans=not without_scans, progress=listener, **given)
    return conclude([given["output"]], result.doubts)


@atlas.command()
@click.argument("folder", metavar="ATLAS", type=FILE)
@click.argument("image", type=FILE)
@options.file
@click.option("--method", type=click.Choice(list(ATLAS_METHODS)), help="fusion, if the atlas holds its training scans.")
def segment(folder: Path, image: Path, output: Path, method: str | None) -> int:
    """Write a label map for IMAGE."""
    from mrfreg.io.images import check_name, write_image

    destination.check(output.parent, [output.name], [image, *folder.rglob("*.nrrd")])
    check_name(output, 2)
    with progress_bar() as listener:
        result = mrfreg.segment(folder, image, method=method, progress=listener)
    with destination.staged(output.parent) as scratch:
        write_image(result.labels, scratch / output.name)
    return conclude([output], result.doubts)
