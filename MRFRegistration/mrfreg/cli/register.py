from pathlib import Path
from typing import Any

import click

import mrfreg
from mrfreg.cli import options
from mrfreg.cli.terminal import FILE, conclude, progress_bar
from mrfreg.config.settings import SOLVERS
from mrfreg.evaluation.report_rows import UNCONFIRMED
from mrfreg.io import outputs
from mrfreg.io.dicom import is_dicom
from mrfreg.runtime.threads import using_threads


@click.command()
@click.argument("fixed", type=FILE)
@click.argument("moving", type=FILE)
@options.folder
@options.series("fixed", "moving")
@options.preset("general")
@options.model
@options.measure
@click.option("--solver", metavar="NAME", help=f"{', '.join(SOLVERS)}.")
@click.option("--initial", type=FILE, help="A transform to start from, fixed to moving.")
@click.option("--fixed-mask", type=FILE, help="Only its non-zero voxels count. FILE#NAME takes one structure.")
@click.option("--moving-mask", type=FILE, help="Likewise, for the moving scan.")
@click.option(
    "--fixed-box", metavar="L,P,S,L,P,S", help="In place of a fixed mask: opposite corners of a target, in mm."
)
@click.option("--fixed-ignore", type=FILE, help="Its non-zero voxels do not count. Any grid.")
@click.option("--moving-ignore", type=FILE, help="Likewise, for the moving scan.")
@click.option("--rigid", type=FILE, help="A label map on the fixed scan: each structure moves without bending.")
@click.option("--stiffness-map", type=FILE, help="An image on the fixed scan whose values multiply the stiffness.")
@click.option("--layers", type=FILE, help="For a mesh, a label map on the fixed scan: each region may slide.")
@click.option("--fixed-points", type=FILE, help="Points that steer the result.")
@click.option("--moving-points", type=FILE, help="Their partners, in the same order.")
@click.option("--fixed-structures", type=FILE, help="Contours that guide the result. FILE#NAME takes one structure.")
@click.option("--moving-structures", type=FILE, help="The same structures, by name or value, on the moving scan.")
@click.option("--prior", type=FILE, help="A file from `mrfreg prior`: how this fixed scan usually deforms.")
@click.option("--threads", type=int, help="By default, one for each core.")
@options.write
@options.identify
def register(output: Path, write: str, **given: Any) -> int:
    """Align MOVING to FIXED."""
    from mrfreg.registration.compiling import compiling_ahead

    may_be_dicom = [not given[role].is_file() or is_dicom(given[role]) for role in ("fixed", "moving")]
    outputs.plan(output, write, [value for value in given.values() if isinstance(value, Path)], may_be_dicom)
    with progress_bar() as listener, using_threads(given["threads"]), compiling_ahead():
        result = mrfreg.register(progress=listener, **given)
        written = result.save(output, write)
    if result.checks.one_patient == "unconfirmed" and not result.doubts:
        click.echo(UNCONFIRMED)
    return conclude(written, result.doubts)
