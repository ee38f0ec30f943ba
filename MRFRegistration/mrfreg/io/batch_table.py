"""A batch's table of pairs."""

import csv
import difflib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mrfreg.errors import InputError
from mrfreg.io.text import read_text

GUIDES = (
    "initial", "fixed_mask", "moving_mask", "fixed_ignore", "moving_ignore", "rigid", "stiffness_map", "fixed_points",
    "moving_points", "prior", "layers",
)  # fmt: skip
CHECKS = ("fixed_labels", "moving_labels", "fixed_check_points", "moving_check_points")
_FILES = ("fixed", "moving", *GUIDES, *CHECKS)
_SERIES = ("fixed_series", "moving_series")
_COLUMNS = ("name", "preset", *_SERIES, *_FILES)
_WORDS = {word for column in _COLUMNS for word in column.split("_")} - {"name", "map", "check", "series"}
MOST_ROWS = 100_000


@dataclass(frozen=True)
class Row:
    number: int
    name: str
    preset: str
    files: dict[str, Path]
    problem: str = ""
    series: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return re.sub(r"[^\w-]+", "_", self.name)[:60] or f"{self.number:03}"


def read_rows(path: Path) -> list[Row]:
    """Paths are relative to the table. Columns of the user's own are passed over, unless they look like a slip."""
    rows: list[Row] = []
    folders: dict[str, int] = {}
    try:
        for cells, problem in _records(read_text(path, "table"), path):
            files = {key: path.parent.absolute() / os.path.expanduser(cells[key]) for key in _FILES if cells.get(key)}
            if missing := [key for key in ("fixed", "moving") if key not in files]:
                problem = f"The row names no {missing[0]} image."
            series = {key: cells[key] for key in _SERIES if cells.get(key)}
            row = Row(len(rows) + 1, cells.get("name", ""), cells.get("preset", ""), files, problem, series)
            if (first := folders.setdefault(row.folder.casefold(), row.number)) != row.number:
                raise InputError(f"Pairs {first} and {row.number} of the table would share a folder: rename one.")
            if row.number > MOST_ROWS:
                raise InputError(f"The table is past the limit of {MOST_ROWS:,} pairs.")
            rows.append(row)
    except csv.Error as error:
        raise InputError(f"The table is not readable ({error}): {path}") from None
    if not rows:
        raise InputError(f"The table has no pairs: {path}")
    return rows


def _records(text: str, path: Path) -> Iterator[tuple[dict[str, str], str]]:
    for delimiter in ",;\t|":
        lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        header = next((names for names in map(_names, lines) if {"fixed", "moving"} <= set(names)), None)
        if header:
            break
    else:
        raise InputError(f"The table needs a header with the columns fixed and moving: {path}")
    for name in header:
        if name in _COLUMNS and header.count(name) > 1:
            raise InputError(f"The table has two columns called {name}.")
        if name not in _COLUMNS and any(difflib.get_close_matches(word, _WORDS, 1, 0.75) for word in name.split("_")):
            nearest = difflib.get_close_matches(name, _COLUMNS, 1, 0)[0]
            raise InputError(f"The table's column {name!r} is unknown: correct it to {nearest!r}, or call it notes.")
    for line in lines:
        cells = [cell.strip().strip('"\u201c\u201d') for cell in line]
        if any(cells) and _names(cells) != header and not (cells[0].startswith("#") and not any(cells[1:])):
            problem = "The row has more cells than the header: quote a path that has a comma in it."
            yield dict(zip(header, cells, strict=False)), problem if any(cells[len(header) :]) else ""


def _names(cells: list[str]) -> list[str]:
    names = (re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in cells)
    return [re.sub(r"_(image|volume|scan|file|path)$", "", name) for name in names]
