"""Point lists and markups."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mrfreg.api.transforming.request import Request
from mrfreg.errors import InputError
from mrfreg.io import destination, markups
from mrfreg.io.images import Volume
from mrfreg.io.points import PointSource, read_all_points, write_points
from mrfreg.runtime.arrays import Array


def transform_points(source: PointSource, request: Request, reference: Volume | None) -> Array | Path:
    points = read_all_points(source, "point list", 2 if request.transform.is_planar else 3)
    positions = np.full_like(points.positions, np.nan)
    positions[points.is_placed] = request.move(points.positions[points.is_placed])
    if reference and not reference.image.grid.contains(positions).any():
        raise InputError("No point lands in the reference: check the direction, and which scan is which.")
    if not request.output:
        return positions
    rigid_near = partial(request.transform.rigid_near, inverse=request.inverse)
    document = points.document and markups.moved(points.document, positions, rigid_near)
    with destination.staged(request.output.parent) as scratch:
        write_points(replace(points, positions=positions, document=document), scratch / request.output.name)
    return request.output
