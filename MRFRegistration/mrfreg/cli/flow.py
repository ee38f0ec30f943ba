from pathlib import Path

import click

import mrfreg
from mrfreg.cli import options
from mrfreg.cli.terminal import FILE, conclude, progress_bar
from mrfreg.config.settings import FLOW_METHODS
from mrfreg.errors import InputError
from mrfreg.io import destination


@click.command()
@click.argument("frames", metavar="FRAME1 FRAME2", type=FILE, nargs=2)
@options.file
@click.option("--method", type=click.Choice(FLOW_METHODS), default=FLOW_METHODS[0], show_default=True)
def flow(frames: tuple[Path, Path], output: Path, method: str) -> int:
    """Write the optical flow as a Middlebury .flo file, and beside it as a colour-coded .png."""
    from mrfreg.optical_flow.formats import check_picture

    if output.suffix.lower() != ".flo":
        raise InputError("The output's name must end in .flo.")
    destination.check(output.parent, [output.name, output.with_suffix(".png").name], frames)
    check_picture(output)
    with progress_bar() as listener:
        result = mrfreg.flow(*frames, method=method, progress=listener)
    return conclude(result.save(output), result.doubts)
