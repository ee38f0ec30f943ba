from pathlib import Path
from typing import Any

import click

import mrfreg
from mrfreg.cli import options
from mrfreg.cli.terminal import FILE, conclude, progress_bar


@click.command()
@click.argument("ct", type=FILE)
@click.argument("radiographs", metavar="RADIOGRAPH...", type=FILE, nargs=-1, required=True)
@click.option("--geometry", type=FILE, required=True, help="A JSON file that places each source and detector.")
@click.option("--initial", type=FILE, help="A rigid transform to start from, from the room to the CT.")
@options.folder
def radiographs(output: Path, **given: Any) -> int:
    """Find where a CT lies in the room, from one or two radiographs."""
    with progress_bar() as listener:
        result = mrfreg.register_radiographs(output=output, progress=listener, **given)
    return conclude([output], result.doubts)
