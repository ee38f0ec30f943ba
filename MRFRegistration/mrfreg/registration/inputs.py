"""All that a pairwise registration is given, but its settings."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Image
from mrfreg.registration.constraints.contours import GUIDING_CONTOUR, MOST_CONTOURS, Contours
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.constraints.prior import Prior
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class Inputs:
    """Only the non-zero voxels of a mask count, and those of an ignore mask do not. Maps may lie on any grid."""

    MAPS: ClassVar = {
        "fixed_mask": "fixed mask",
        "moving_mask": "moving mask",
        "fixed_ignore": "fixed region to ignore",
        "moving_ignore": "moving region to ignore",
        "rigid": "map of rigid regions",
        "stiffness_map": "stiffness map",
        "layers": "map of layers",
    }

    fixed: Image
    moving: Image
    fixed_mask: Image | None = None
    moving_mask: Image | None = None
    fixed_ignore: Image | None = None
    moving_ignore: Image | None = None
    rigid: Image | None = None
    stiffness_map: Image | None = None
    layers: Image | None = None
    initial: Transform | None = None
    points: PointPairs | None = None
    prior: Prior | None = None
    contours: Contours | None = None

    @property
    def guidance(self) -> list[str]:
        """What the user gave beside the scans, in words."""
        given = [words for name, words in self.MAPS.items() if getattr(self, name)]
        if self.initial:
            given.append("a start")
        if self.prior:
            given.append("a learned prior")
        if self.points:
            given.append(f"steering point pairs ({len(self.points.fixed)})")
        return given + [f"{GUIDING_CONTOUR}{pair.name}" for pair in (self.contours.pairs if self.contours else ())]

    def check_model(self, model: str) -> None:
        if self.layers and model == "bspline":
            raise InputError("A B-spline cannot slide: with a map of layers, choose the model mesh.")
        if model == "mesh" and (self.points or self.contours or self.rigid or self.stiffness_map or self.prior):
            raise InputError("The mesh model takes no points, contours, rigid regions, stiffness map or prior.")
        if self.contours and len(self.contours.pairs) > MOST_CONTOURS:
            raise InputError(f"At most {MOST_CONTOURS} structures can guide a registration: choose some.")

    def swapped(self) -> "Inputs":
        """For registering the other way round. What describes the fixed scan's tissue is left behind."""
        initial = Transform(np.linalg.inv(self.initial.matrix)) if self.initial else None
        masks = self.moving_mask, self.fixed_mask, self.moving_ignore, self.fixed_ignore
        points, contours = self.points and self.points.swapped(), self.contours and self.contours.swapped()
        return Inputs(self.moving, self.fixed, *masks, initial=initial, points=points, contours=contours)
