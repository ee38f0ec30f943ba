"""What a NRRD header says beyond what ITK takes from it."""

from pathlib import Path
from typing import Any

from mrfreg.errors import InputError
from mrfreg.io.foreign_formats import refusal

SUFFIXES = (".nrrd", ".nhdr")
_MM_PER_UNIT = {
    "": 1.0, "mm": 1.0, "millimeter": 1.0, "millimetre": 1.0, "cm": 10.0, "centimeter": 10.0, "centimetre": 10.0,
    "m": 1000.0, "meter": 1000.0, "metre": 1000.0, "um": 1e-3, "\N{MICRO SIGN}m": 1e-3,
    "\N{GREEK SMALL LETTER MU}m": 1e-3, "micron": 1e-3, "micrometer": 1e-3, "micrometre": 1e-3, "nm": 1e-6,
    "nanometer": 1e-6, "nanometre": 1e-6, "pixel": 1.0, "???": 1.0,
}  # fmt: skip


def read_header(path: Path, role: str) -> dict[str, Any]:
    """Empty for a file of another format."""
    if path.suffix.lower() not in SUFFIXES:
        return {}
    import nrrd

    try:
        with path.open("rb") as stream:  # given bytes, pynrrd would drop every letter that is not ASCII
            header: dict[str, Any] = nrrd.read_header(line.decode("utf-8", "replace") for line in stream)
    except (nrrd.NRRDError, ValueError, StopIteration, IndexError):
        raise InputError(f"The {role} is cut off or damaged, so copy or export it again: {path}") from None
    if header.get("encoding") in ("bzip2", "bz2"):
        raise refusal(role, "compressed with bzip2", "save it again with gzip, as `unu save -e gzip` does")
    if "Segment0_ID" in header and header.get("space dimension") == 4:
        raise refusal(role, "a segmentation in early Slicer's layout", "open it in Slicer and save it again")
    return header


def mm_per_unit(header: dict[str, Any], dimension: int, role: str) -> list[float]:
    """For each axis of space."""
    units = [str(unit).strip().lower().removesuffix("s") for unit in header.get("space units", header.get("units", []))]
    units = units[:dimension] if "space units" in header or len(units) <= dimension else list(filter(None, units))
    units = (units + [""] * dimension)[: min(dimension, 3)]
    if unknown := [unit for unit in units if unit not in _MM_PER_UNIT]:
        raise InputError(f"The {role} measures space in {unknown[0]!r}: save it with its voxel size in millimetres.")
    return [_MM_PER_UNIT[unit] for unit in units]
