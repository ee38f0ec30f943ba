"""Point lists: Slicer's .mrk.json and .fcsv, and tables whose header says whether they are LPS or RAS."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from mrfreg.errors import InputError
from mrfreg.io.tables import as_text
from mrfreg.io.text import read_json, read_text
from mrfreg.runtime.arrays import Array

PointSource = str | PathLike[str] | Array
POINT_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv", ".txt")
_SIGNS = {"LPS": np.array([1.0, 1.0, 1.0]), "RAS": np.array([-1.0, -1.0, 1.0])}
_FCSV_COLUMNS = ["id", "x", "y", "z", "ow", "ox", "oy", "oz", "vis", "sel", "lock", "label", "desc", "associatedNodeID"]
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Points:
    positions: Array
    """(n, 3) in LPS millimetres."""
    labels: tuple[str, ...]


def read_points(source: PointSource, role: str, dimension: int = 3) -> Points:
    """`source` is a file, or LPS coordinates (n, 3). S may be left out only for images of `dimension` 2."""
    if isinstance(source, str | PathLike):
        path = Path(source)
        rows = list(_markups(path, role) if path.suffix.lower() == ".json" else _table(path, role, dimension))
    else:
        given = np.asarray(source, float)
        if given.ndim != 2 or given.shape[1] not in (dimension, 3):
            raise InputError(f"The {role} must have one row of L, P and S for each point.")
        rows = [(row, "") for row in np.pad(given, ((0, 0), (0, 3 - given.shape[1])))]
    if not rows:
        raise InputError(f"The {role} has no points.")
    positions = np.array([position for position, _ in rows])
    if not np.isfinite(positions).all():
        raise InputError(f"The {role} has a coordinate that is not a number.")
    return Points(positions, tuple(label for _, label in rows))


def _markups(path: Path, role: str) -> Iterator[tuple[Array, str]]:
    try:
        for markup in read_json(path, role)["markups"]:
            signs, unit = _SIGNS[markup.get("coordinateSystem", "LPS").upper()], markup.get("coordinateUnits", "mm")
            scale = {"mm": 1.0, "um": 1e-3}[unit if isinstance(unit, str) else unit[0]]
            for number, point in enumerate(markup.get("controlPoints", ()), 1):
                if point.get("positionStatus", "defined") != "defined":
                    raise InputError(f"Point {number} of the {role} has not been placed: place or delete it.")
                yield scale * signs * np.array(point["position"], float).reshape(3), str(point.get("label", ""))
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, IndexError):
        raise InputError(f"The {role} is not a Slicer markups file with a position for each point: {path}") from None


def _table(path: Path, role: str, dimension: int) -> Iterator[tuple[Array, str]]:
    text = read_text(path, role)
    lines = text.split("\n")
    header = next(filter(None, (_header(number, line) for number, line in enumerate(lines))), None)
    stated = re.search(r"^\W*coordinate ?system\W*(lps|ras|0|1)\b", text, re.IGNORECASE | re.MULTILINE)
    system = {"0": "RAS", "1": "LPS"}.get(stated[1], stated[1].upper()) if stated else None
    if header is None or not (system := header.system or system):
        raise InputError(f"The {role} does not say whether it is LPS or RAS: head its columns l,p,s or r,a,s: {path}")
    if len(header.axes) < dimension:
        raise InputError(f"The {role} has no column for the third coordinate: {path}")
    rows = csv.reader(lines[header.line + 1 :], delimiter=header.delimiter, skipinitialspace=True)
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
            if any(cells[len(header.names) :]) and path.suffix.lower() != ".fcsv":
                raise InputError(f"{where} has more values than the header has columns; are there decimal commas?")
            position = np.zeros(3)
            for axis, column in enumerate(header.axes):
                position[axis] = _number(cells[column] if column < len(cells) else "", where)
            label = cells[header.label] if header.label is not None and header.label < len(cells) else ""
            if label.lower().rstrip(":") in ("total", "sum", "mean", "average"):
                raise InputError(f"{where} is labelled {label!r}: delete it if it is not a point, or else rename it.")
            yield _SIGNS[system] * position, label
    except csv.Error as error:
        raise InputError(f"The {role} is not a readable table ({error}): {path}") from None


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]
    axes: list[int]
    system: str | None

    @property
    def label(self) -> int | None:
        return next((self.names.index(name) for name in ("label", "name") if name in self.names), None)


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_]*[(\[]?mm[)\]]?$", "", cell.strip().strip('"').lower()) for cell in cells]


def _header(number: int, line: str) -> _Header | None:
    line = re.sub(r"^#\s*columns\s*=", "", line)[:10_000]
    for delimiter in ",;\t| ":
        names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        for axes, system in (("lps", "LPS"), ("ras", "RAS"), ("xyz", None)):
            if all(names.count(axis) == 1 for axis in axes[:2]) and names.count(axes[2]) < 2:
                return _Header(number, delimiter, names, [names.index(axis) for axis in axes if axis in names], system)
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
    rows = list(zip(points.labels, np.round(points.positions, 6).tolist(), strict=True))
    text = io.StringIO()
    table = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
    if path.suffix.lower() == ".json":
        schema = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
        control_points = [{"label": label, "position": position} for label, position in rows]
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": control_points}
        json.dump({"@schema": schema + "markups-schema-v1.0.3.json#", "markups": [markup]}, text, indent=2)
    elif path.suffix.lower() == ".fcsv":
        text.write("# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n")
        text.write(f"# columns = {','.join(_FCSV_COLUMNS)}\n")
        table.writerows(
            [n, *position, 0, 0, 0, 1, 1, 1, 0, label, "", ""] for n, (label, position) in enumerate(rows, 1)
        )
    else:
        table.writerow(["label", "l", "p", "s"])
        table.writerows([as_text(label), *position] for label, position in rows)
    path.write_text(text.getvalue(), "utf-8")
