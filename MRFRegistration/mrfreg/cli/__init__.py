"""The `mrfreg` command. Each command imports the engine only when it runs, so that help is instant."""

import gc
import io
import sys
import warnings

import click

from mrfreg import __version__
from mrfreg.cli import apply, atlas, demo, evaluate, flow, groups, presets, prior, radiographs, register, series
from mrfreg.cli.terminal import BAD_INPUT, show_warning
from mrfreg.errors import OUT_OF_MEMORY, InputError
from mrfreg.runtime import native_output, process

_PAIRS = register.register, apply.apply, evaluate.evaluate, series.series, presets.presets, prior.prior, demo.demo
_GROUPS = groups.congeal, atlas.atlas, groups.stitch, groups.sequence, groups.batch


@click.group(commands=[*_PAIRS, *_GROUPS, flow.flow, radiographs.radiographs])
@click.version_option(__version__, prog_name="mrfreg")
def commands() -> None:
    """Registers CT and MR scans. Research software, not a medical device.

    Exit status 0: done, and the result looks sound. 2: bad input. 3: written, but the result is doubtful.
    """


def main() -> None:
    process.dedicate()
    warnings.showwarning = lambda message, category, *_: show_warning(message, category)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe or file would get a code page that lacks letters
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    native_output.quieten_file_calls()
    status = _run()
    gc.freeze()  # or the exit would spend a tenth of a short run in collecting numba's objects
    sys.exit(status)


def _run() -> int:
    try:
        return int(commands(prog_name="mrfreg", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except (InputError, click.ClickException, OSError) as error:
        click.echo(error.format_message() if isinstance(error, click.ClickException) else str(error), err=True)
        return BAD_INPUT
    except MemoryError:
        click.echo(OUT_OF_MEMORY, err=True)
        return BAD_INPUT
    except click.Abort:
        click.echo("Interrupted; no file was left half written.", err=True)
        return 130
