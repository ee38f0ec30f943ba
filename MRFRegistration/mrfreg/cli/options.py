"""Options that several commands share."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from mrfreg.cli.terminal import FILE
from mrfreg.config.presets import NAMES
from mrfreg.config.settings import MEASURES, MODELS
from mrfreg.errors import InputError
from mrfreg.io import outputs

Decorator = Callable[[Any], Any]


def pairs_of(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    if malformed := [text for text in given if "=" not in text]:
        raise InputError(f"{option.opts[0]} takes {option.metavar}, not {malformed[0]!r}.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in given)}


def preset(default: str | None) -> Decorator:
    """--preset and --set."""
    chosen = click.option("--preset", default=default, metavar="NAME|FILE", help=f"{', '.join(NAMES)}, or a file.")
    changed = click.option(
        "--set", "settings", multiple=True, metavar="KEY=VALUE", callback=pairs_of,
        help="Changes a setting; see `presets --settings`.",
    )  # fmt: skip
    return lambda command: chosen(changed(command))


def series(*scans: str) -> Decorator:
    """--fixed-series and the like."""

    def add(command: Any) -> Any:
        for scan in reversed(scans):
            help = "In a DICOM export: a series' number, UID or part of its description."
            command = click.option(f"--{scan}-series" if scan else "--series", metavar="S", help=help)(command)
        return command

    return add


def pool(command: Any) -> Any:
    """--processes and --scheduler."""
    local = click.option("--processes", type=int, help="By default one for each core, up to four.")
    cluster = click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, whose workers then do the work.")
    return local(cluster(command))


folder = click.option("-o", "--output", type=FILE, metavar="DIR", required=True, help="The folder for the results.")
file = click.option("-o", "--output", type=FILE, required=True, help="The file to write.")
model = click.option("--model", metavar="NAME", help=f"{', '.join(MODELS)}.")
measure = click.option("--measure", metavar="NAME", help=f"{', '.join(MEASURES)}.")
write = click.option(
    "--write", default=",".join(outputs.DEFAULT), show_default=True, metavar="WHAT,...",
    help=f"{', '.join(outputs.FILES)}.",
)  # fmt: skip
identify = click.option("--identify", is_flag=True, help="Name the patient and the series in the report.")
