"""What a later scan needs to join a group, and how a scan stands beside the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfreg.applications.groups import starts
from mrfreg.applications.groups.loop import finished, linear_rounds, refined
from mrfreg.applications.groups.mean import agreement
from mrfreg.applications.groups.members import carried
from mrfreg.errors import InputError
from mrfreg.geometry.grid import Image
from mrfreg.geometry.scan import Scan
from mrfreg.geometry.transform import Transform
from mrfreg.settings import Settings

_OUTLYING, _UNRELATED = 0.6, 0.02
_NO_DATA = np.float32(-0.001)


@dataclass(frozen=True)
class Standing:
    outlier_score: float
    """0 for a scan that agrees with the others as well as most do, and 1 for one that is unrelated to them."""
    doubts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Template:
    """The mean in one contrast, and how well the members usually agree with it. It is stored as `image` and `facts`."""

    scan: Scan
    usual_agreement: float
    settings: Settings
    dimension: int

    @staticmethod
    def of(image: Image, facts: Mapping[str, Any]) -> "Template":
        image = image.in_standard_order()
        present, values = image.values >= 0, np.clip(np.nan_to_num(image.values), 0, 1.2).astype(np.float32, order="C")
        scan = Scan(image.grid, values, None if present.all() else np.ascontiguousarray(present))
        return Template(scan, float(facts["usual_agreement"]), Settings().changed(facts["settings"]), image.dimension)

    @property
    def image(self) -> Image:
        """Just under zero where too few members have data."""
        values = (
            self.scan.values if self.scan.present is None else np.where(self.scan.present, self.scan.values, _NO_DATA)
        )
        return Image(values, self.scan.grid, self.dimension)

    @property
    def facts(self) -> dict[str, Any]:
        return {"usual_agreement": self.usual_agreement, "settings": self.settings.as_dict()}

    def standing(self, found: float, doubts: list[str]) -> Standing:
        score = float(np.clip(1 - found / max(self.usual_agreement, 1e-9), 0, 1))
        if score > _OUTLYING or found < _UNRELATED:
            doubts = [*doubts, "It is unlike the rest of the group: check that it shows the same anatomy."]
        return Standing(score, tuple(doubts))

    def join(self, scan: Scan) -> tuple[Transform, Standing]:
        """Aligns one more scan to the group, which stays as it is."""
        grid, settings = self.scan.grid, self.settings
        if scan.grid.is_flat != grid.is_flat:
            raise InputError("Of the new image and the group's, only one is a single slice.")
        pose, doubts = starts.rough_pose(self.scan, scan, settings)
        transform = Transform(pose)
        for step in linear_rounds(settings) + [settings] * (settings.model == "bspline"):
            transform = refined(self.scan, scan, transform, step)
        transform = finished(transform, grid)
        return transform, self.standing(agreement(self.scan, *carried(scan, transform, grid)), doubts)
