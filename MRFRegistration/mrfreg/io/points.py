"""Point lists: Slicer's .mrk.json and .fcsv, and tables whose header says whether they are LPS or RAS."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from mrfreg.errors import InputError, notify
from mrfreg.io import markups
from mrfreg.io.tables import as_text
from mrfreg.io.text import read_json, read_text
from mrfreg.runtime.arrays import Array

PointSource = str | PathLike[str] | Array
POINT_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv", ".txt")
_FCSV_COLUMNS = ["id", "x", "y", "z", "ow", "ox", "oy", "oz", "vis", "sel", "lock", "label", "desc", "associatedNodeID"]
_FCSV_DEFAULTS = {"ow": "0", "ox": "0", "oy": "0", "oz": "1", "vis": "1", "sel": "1", "lock": "0"}
_FCSV_STATUS, _PLACED = len(_FCSV_COLUMNS), "2"
"""Slicer adds a column with no heading, which says whether a point has been placed."""
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Points:
    positions: Array
    """(n, 3) in LPS millimetres, and NaN for a point that has not been placed."""
    labels: tuple[str, ...]
    columns: Sequence[tuple[str, Sequence[str]]] = ()
    """The heading and the cells of each other column."""
    document: markups.Document | None = None
    """All of a markups file."""

    @cached_property
    def is_placed(self) -> Array:
        return np.asarray(~np.isnan(self.positions).any(1))


def read_points(source: PointSource, role: str, dimension: int = 3) -> Points:
    """For lists that pair up in order, so every point must have been placed."""
    points = read_all_points(source, role, dimension)
    if not points.is_placed.all():
        raise InputError(
            f"Point {points.is_placed.argmin() + 1} of the {role} has not been placed: place or delete it."
        )
    return points


def read_all_points(source: PointSource, role: str, dimension: int = 3) -> Points:
    """`source` is a file, or LPS coordinates (n, 3). S may be left out only for images of `dimension` 2."""
    if not isinstance(source, str | PathLike):
        given = np.asarray(source, float)
        if given.ndim != 2 or given.shape[1] not in (dimension, 3):
            raise InputError(f"The {role} must have one row of L, P and S for each point.")
        if not np.isfinite(given).all():
            raise InputError(f"The {role} has a coordinate that is not a number.")
        points = Points(np.pad(given, ((0, 0), (0, 3 - given.shape[1]))), ("",) * len(given))
    elif (path := Path(source)).suffix.lower() == ".json":
        rows = list(markups.control_points(document := read_json(path, role), path, role))
        columns = [("description", descriptions)] if any(descriptions := [row[2] for row in rows]) else []
        points = Points(np.reshape([row[0] for row in rows], (-1, 3)), tuple(row[1] for row in rows), columns, document)
    else:
        points = _table(path, role, dimension)
    if not points.is_placed.any():
        raise InputError(f"The {role} has no points.")
    if np.isinf(points.positions).any():
        raise InputError(f"The {role} has a coordinate that is not a number.")
    return points


def _table(path: Path, role: str, dimension: int) -> Points:
    text = read_text(path, role)
    lines = text.split("\n")
    header = next(filter(None, (_header(number, line) for number, line in enumerate(lines))), None)
    stated = re.search(r"^\W*coordinate ?system\W*(lps|ras|0|1)\b", text, re.IGNORECASE | re.MULTILINE)
    system = {"0": "RAS", "1": "LPS"}.get(stated[1], stated[1].upper()) if stated else None
    if header is None or not (system := header.system or system):
        raise InputError(f"The {role} does not say whether it is LPS or RAS: head its columns l,p,s or r,a,s: {path}")
    if len(header.axes) < dimension:
        raise InputError(f"The {role} has no column for the third coordinate: {path}")
    rows = csv.reader(
        io.StringIO("\n".join(lines[header.line + 1 :])), delimiter=header.delimiter, skipinitialspace=True
    )
    is_fcsv, positions, table = path.suffix.lower() == ".fcsv", [], []
    try:
        for row in rows:
            cells, where = [cell.strip() for cell in row], f"Line {header.line + 1 + rows.line_num} of the {role}"
            if (
                not any(cells)
                or (cells[0].startswith("#") and not _is_point(cells, header))
                or _names(cells) == header.names
            ):
                continue
            if all(column < len(cells) and cells[column].strip("()[]") in ("mm", "-") for column in header.axes):
                continue  # a row of units
            if any(cells[len(header.names) :]) and not is_fcsv:
                raise InputError(f"{where} has more values than the header has columns; are there decimal commas?")
            cells += [""] * (len(header.names) - len(cells))
            position = np.full(3, np.nan)
            if not is_fcsv or cells[_FCSV_STATUS : _FCSV_STATUS + 1] in ([], [""], [_PLACED]):
                position = np.array([*(_number(cells[column], where) for column in header.axes), 0][:3])
            label = "" if header.label is None else cells[header.label]
            if label.lower().rstrip(":") in ("total", "sum", "mean", "average"):
                raise InputError(f"{where} is labelled {label!r}: delete it if it is not a point, or else rename it.")
            positions.append(markups.SIGNS[system] * position)
            table.append(cells)
    except csv.Error as error:
        raise InputError(f"The {role} is not a readable table ({error}): {path}") from None
    labels = tuple("" if header.label is None else cells[header.label] for cells in table)
    columns = [
        (heading, [cells[n] for cells in table])
        for n, heading in enumerate(header.headings)
        if n not in (*header.axes, header.label) and (heading or any(cells[n] for cells in table))
    ]
    return Points(np.reshape(positions, (-1, 3)), labels, columns)


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    headings: list[str]
    axes: list[int]
    system: str | None

    @cached_property
    def names(self) -> list[str]:
        return _names(self.headings)

    @property
    def label(self) -> int | None:
        return next((self.names.index(name) for name in ("label", "name") if name in self.names), None)


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_]*[(\[]?mm[)\]]?$", "", cell.strip().strip('"').lower()) for cell in cells]


def _header(number: int, line: str) -> _Header | None:
    line = re.sub(r"^#\s*columns\s*=", "", line)[:10_000]
    for delimiter in ",;\t| ":
        headings = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        names = _names(headings)
        for axes, system in (("lps", "LPS"), ("ras", "RAS"), ("xyz", None)):
            if all(names.count(axis) == 1 for axis in axes[:2]) and names.count(axes[2]) < 2:
                return _Header(
                    number, delimiter, headings, [names.index(axis) for axis in axes if axis in names], system
                )
    return None


def _plain(cell: str) -> str:
    """The last comma or point is the decimal mark: a coordinate is never a whole number with grouped thousands."""
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").removesuffix("mm").strip()
    return re.sub(r"(?<=\d)[ ,.](?=\d{3}[,.]\d)", "", cell).replace(",", ".")


def _is_point(cells: list[str], header: _Header) -> bool:
    return all(column < len(cells) and _NUMBER.fullmatch(_plain(cells[column])) for column in header.axes)


def _number(cell: str, where: str) -> float:
    if not _NUMBER.fullmatch(_plain(cell)):
        raise InputError(f"{where} has {cell[:40]!r} where a coordinate should be.")
    return float(_plain(cell))


def write_points(points: Points, path: Path) -> None:
    """Always in LPS, but for a markups file, which stays as it was given."""
    text = io.StringIO()
    table = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
    positions = np.round(points.positions, 6).tolist()
    if path.suffix.lower() == ".json":
        document = points.document or markups.point_list(points.positions, points.labels, _descriptions(points))
        json.dump(document, text, indent=2, ensure_ascii=False)
    elif path.suffix.lower() == ".fcsv":
        text.write("# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n")
        text.write(f"# columns = {','.join(_FCSV_COLUMNS)}\n")
        for n, (position, description) in enumerate(zip(np.nan_to_num(positions), _descriptions(points), strict=True)):
            cells = _FCSV_DEFAULTS | {"id": str(n + 1)} | {heading: cells[n] for heading, cells in points.columns}
            cells |= {
                "label": points.labels[n],
                "desc": description,
                **dict(zip("xyz", map(str, position), strict=True)),
            }
            table.writerow([*(cells.get(key, "") for key in _FCSV_COLUMNS), _PLACED if points.is_placed[n] else 0, 0])
    else:
        table.writerow(["label", "l", "p", "s", *(as_text(heading) for heading, _ in points.columns)])
        for n in np.flatnonzero(points.is_placed).tolist():
            others = [cells[n] for _, cells in points.columns]
            others = [cell if _NUMBER.fullmatch(_plain(cell)) else as_text(cell) for cell in others]
            table.writerow([as_text(points.labels[n]), *positions[n], *others])
        if not points.is_placed.all():
            notify("Points that have not been placed are left out of the table.")
    path.write_text(text.getvalue(), "utf-8")


def _descriptions(points: Points) -> list[str]:
    """Slicer's formats have one free field for each point, so the user's own columns go into that."""
    columns = [
        ("" if heading.lower() in ("desc", "description") else f"{heading}: ", cells)
        for heading, cells in points.columns
        if heading == "desc" or heading not in _FCSV_COLUMNS
    ]
    return ["; ".join(name + cells[n] for name, cells in columns if cells[n]) for n in range(len(points.labels))]
