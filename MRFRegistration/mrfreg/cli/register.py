from pathlib import Path
from typing import Any

import click

import mrfreg
from mrfreg.cli.terminal import FILE, conclude, progress_bar
from mrfreg.errors import InputError
from mrfreg.io import outputs
from mrfreg.parallel import using_threads
from mrfreg.presets import NAMES
from mrfreg.settings import LINEAR_MODELS, MEASURES, SOLVERS


@click.command()
@click.argument("fixed", type=FILE)
@click.argument("moving", type=FILE)
@click.option("-o", "--output", type=FILE, metavar="DIR", required=True, help="The folder for the results.")
@click.option("--preset", default="general", metavar="NAME|FILE", help=f"{', '.join(NAMES)}, or a preset file.")
@click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Changes a setting; see `presets --settings`."
)
@click.option("--model", metavar="NAME", help=f"{', '.join(LINEAR_MODELS)} or bspline.")
@click.option("--measure", metavar="NAME", help=f"{', '.join(MEASURES)}.")
@click.option("--solver", metavar="NAME", help=f"{', '.join(SOLVERS)}.")
@click.option("--initial", type=FILE, help="A linear transform to start from, fixed to moving.")
@click.option("--fixed-mask", type=FILE, help="Only its non-zero voxels count. Any grid.")
@click.option("--moving-mask", type=FILE, help="Likewise, for the moving scan.")
@click.option("--fixed-ignore", type=FILE, help="Its non-zero voxels do not count. Any grid.")
@click.option("--moving-ignore", type=FILE, help="Likewise, for the moving scan.")
@click.option("--rigid", type=FILE, help="A label map on the fixed scan: each structure moves without bending.")
@click.option("--stiffness-map", type=FILE, help="An image on the fixed scan whose values multiply the stiffness.")
@click.option("--fixed-points", type=FILE, help="Points that steer the result.")
@click.option("--moving-points", type=FILE, help="Their partners, in the same order.")
@click.option("--prior", type=FILE, help="A file from `mrfreg prior`: how this fixed scan usually deforms.")
@click.option("--threads", type=int, help="By default, one for each core.")
@click.option(
    "--write",
    default=",".join(outputs.DEFAULT),
    show_default=True,
    metavar="WHAT,...",
    help=f"{', '.join(outputs.FILES)}.",
)
def register(output: Path, changes: tuple[str, ...], write: str, **options: Any) -> int:
    """Align MOVING to FIXED."""
    if malformed := [change for change in changes if "=" not in change]:
        raise InputError(f"--set takes KEY=VALUE, not {malformed[0]!r}.")
    settings = {key.strip(): value for key, _, value in (change.partition("=") for change in changes)}
    outputs.plan(output, write, False, [value for value in options.values() if isinstance(value, Path)])
    with progress_bar() as listener, using_threads(options["threads"]):
        result = mrfreg.register(settings=settings, progress=listener, **options)
        written = result.save(output, write)
    return conclude(written, result.doubts)
