"""What the commands share: the progress bar, and how doubts end a run."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from mrfreg.errors import Notice
from mrfreg.runtime.progress import Listener, Update

BAD_INPUT, DOUBTFUL = 2, 3
FILE = click.Path(path_type=Path)


@contextmanager
def progress_bar() -> Iterator[Listener]:
    """Shown only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=1.0, desc="Reading", leave=False, bar_format="{desc:32}{percentage:4.0f}% {bar} {elapsed}") as bar:

        def show(update: Update) -> None:
            bar.set_description_str(update.stage, refresh=False)
            bar.update(update.fraction - bar.n)

        yield show


def conclude(written: Sequence[Path], doubts: Sequence[str]) -> int:
    """The exit status."""
    if written:
        click.echo(f"Wrote {', '.join(path.name for path in written)}.")
    for doubt in doubts:
        click.echo(f"Doubtful: {doubt}", err=True)
    return DOUBTFUL if doubts else 0


def show_warning(message: Warning | str, category: type[Warning]) -> None:
    """Only notices are shown: doubts are printed at the end, and a library's warning may quote a patient's header."""
    if category is Notice:
        click.echo(f"Note: {message}", err=True)
