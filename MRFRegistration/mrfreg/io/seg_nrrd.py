"""Slicer's .seg.nrrd: label maps in layers, with each segment's name, colour and tags in the header."""

import gzip
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image import segmentation
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.segmentation import MOST_SEGMENTS, Mask, Segment

_OF_THE_GRID = ("Segmentation_ReferenceImageExtentOffset", "Segmentation_ConversionParameters")
_SLAB_BYTES = 100_000_000


def read_segments(header: Mapping[str, Any], layers: Sequence[Image], role: str) -> list[Segment]:
    entries: dict[int, dict[str, str]] = defaultdict(dict)
    for key, value in header.items():
        if match := re.fullmatch(r"Segment(\d+)_(\w+)", key):
            entries[int(match[1])][match[2]] = value
    if len(entries) > MOST_SEGMENTS:
        raise InputError(f"The {role} is past the limit of {MOST_SEGMENTS:,} structures.")
    segments = []
    try:
        for number, fields in sorted(entries.items()):
            # Before Slicer 4.11 each segment had a layer to itself, and no value.
            layer, value = int(fields.pop("Layer", number)), int(fields.pop("LabelValue", 0))
            colour, name = tuple(map(float, fields.pop("Color", "").split())), fields.pop("Name", fields["ID"])
            fields.pop("Extent", None)
            values = (
                layers[layer].values if layer < len(layers) else np.zeros((1, 1, 1))
            )  # as Slicer saves an empty one
            mask = Mask.of(values == value if value else values != 0, layers[0].grid)
            segments.append(Segment(name, value or 1, mask, colour or None, layer, fields))
    except (KeyError, ValueError):
        raise InputError(f"The {role} has a damaged list of segments: save it again from Slicer.") from None
    return segments


def shared_fields(header: Mapping[str, Any]) -> dict[str, str]:
    """What describes the whole segmentation, and still holds on another grid."""
    return {key: value for key, value in header.items() if key.startswith("Segmentation_") and key not in _OF_THE_GRID}


def write_segments(segments: Sequence[Segment], grid: Grid, fields: Mapping[str, str], path: Path) -> int:
    """Returns the number of layers. The masks are windows of `grid`.

    It goes slab by slab, since all the layers at once, as pynrrd and ITK would need them, can take gigabytes.
    """
    layers = segmentation.in_layers(segments, grid)
    count, dtype = max(layers, default=0) + 1, segmentation.label_type(segments).newbyteorder("<")
    vectors = ["(" + ",".join(f"{part:z.17g}" for part in column) + ")" for column in grid.matrix[:3, [2, 1, 0, 3]].T]
    layered = (f"{count} ", "none ", "list ") if count > 1 else ("", "", "")
    lines = [
        "NRRD0004", f"type: {dtype.name}", f"dimension: {4 if count > 1 else 3}", "space: left-posterior-superior",
        f"sizes: {layered[0]}{' '.join(map(str, grid.shape[::-1]))}",
        f"space directions: {layered[1]}{' '.join(vectors[:3])}", f"kinds: {layered[2]}domain domain domain",
        "endian: little", "encoding: gzip", f"space origin: {vectors[3]}",
    ]  # fmt: skip
    keys = dict(fields) or {"Segmentation_MasterRepresentation": "Binary labelmap"}
    for number, (segment, layer) in enumerate(zip(segments, layers, strict=True)):
        own = {"ID": f"Segment_{number + 1}", **segment.fields, "Name": segment.name, "Layer": str(layer)}
        own |= {"LabelValue": str(segment.value), "Extent": _extent(segment.mask, grid)}
        if segment.colour:
            own["Color"] = " ".join(f"{part:.6g}" for part in segment.colour)
        keys |= {f"Segment{number}_{key}": value for key, value in own.items()}
    lines += [f"{key}:={' '.join(value.splitlines())}" for key, value in keys.items()]
    with path.open("wb") as stream:
        stream.write("\n".join([*lines, "", ""]).encode())
        with gzip.GzipFile("", "wb", 2, stream, mtime=0) as packed:
            for _, slab in grid.slabs(_SLAB_BYTES // (count * dtype.itemsize)):
                values = np.zeros((count, *slab.shape), dtype)
                for segment, layer in zip(segments, layers, strict=True):
                    segmentation.paint([segment], slab, values[layer])
                for plane in values.transpose(1, 2, 3, 0):
                    packed.write(plane.tobytes())
    return count


def _extent(mask: Mask | None, grid: Grid) -> str:
    if mask is None:
        return "0 -1 0 -1 0 -1"
    first = np.rint(map_points(grid.inverse, mask.grid.matrix[:3, 3])).astype(int)
    return " ".join(f"{low} {low + count - 1}" for low, count in zip(first[::-1], mask.grid.shape[::-1], strict=True))
