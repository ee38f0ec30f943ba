"""Tables out."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", cell)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """With a byte order mark, without which Excel misreads UTF-8."""
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as stream:
        table = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(columns)
        table.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def has_columns(path: Path, columns: Sequence[str]) -> bool:
    """Whether a table starts with these headings, also after a spreadsheet has saved it again."""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return re.findall(r"\w+", stream.readline(10_000)) == list(columns)
