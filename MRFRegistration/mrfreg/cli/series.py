from pathlib import Path

import click

from mrfreg.cli.terminal import FILE
from mrfreg.errors import InputError, notify


@click.command()
@click.argument("folder", type=FILE)
def series(folder: Path) -> None:
    """List the series in a DICOM export."""
    from mrfreg.io.dicom import export

    if not folder.exists():
        raise InputError(f"The folder does not exist: {folder}")
    found = export.read_export(export.files_of(folder))
    if found.unreadable:
        notify(f"Some DICOM files are cut off or damaged, and are not listed: {found.unreadable} of them.")
    if not found.series:
        raise InputError(f"The folder has no DICOM files: {folder}")
    click.echo("\n".join(export.listing(found)))
