"""What a later scan needs to join a group, and how a scan stands beside the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.groupwise import starts
from mrfreg.groupwise.loop import finished, linear_rounds, refined
from mrfreg.groupwise.mean import agreement
from mrfreg.groupwise.members import resample_scan
from mrfreg.image.grid import Image
from mrfreg.image.intensity import CEILING
from mrfreg.image.scan import Scan
from mrfreg.transforms.transform import Transform

_OUTLYING, _UNRELATED = 0.6, 0.02
_NO_DATA = np.float32(-0.001)


@dataclass(frozen=True)
class OutlierScore:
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
    def of_stored(image: Image, facts: Mapping[str, Any]) -> "Template":
        return Template.of(image, float(facts["usual_agreement"]), Settings().changed(facts["settings"]))

    @staticmethod
    def of(image: Image, usual_agreement: float, settings: Settings) -> "Template":
        image = image.in_standard_order()
        present, values = (
            image.values >= 0,
            np.clip(np.nan_to_num(image.values), 0, CEILING).astype(np.float32, order="C"),
        )
        scan = Scan(image.grid, values, None if present.all() else np.ascontiguousarray(present))
        return Template(scan, usual_agreement, settings, image.dimension)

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

    def outlier_score(self, scan_agreement: float, doubts: list[str]) -> OutlierScore:
        score = float(np.clip(1 - scan_agreement / max(self.usual_agreement, 1e-9), 0, 1))
        if score > _OUTLYING or scan_agreement < _UNRELATED:
            doubts = [*doubts, "It is unlike the rest of the group: check that it shows the same anatomy."]
        return OutlierScore(score, tuple(doubts))

    def join(self, scan: Scan) -> tuple[Transform, OutlierScore]:
        """Aligns one more scan to the group, which stays as it is."""
        grid, settings = self.scan.grid, self.settings
        if scan.grid.is_flat != grid.is_flat:
            raise InputError("Of the new image and the group's, only one is a single slice.")
        pose, doubts = starts.rough_pose(self.scan, scan, settings)
        transform = Transform(pose)
        for step in linear_rounds(settings):
            transform = refined(self.scan, scan, transform, step)
        if settings.model == "bspline":
            transform = refined(self.scan, scan, transform, settings)
        transform = finished(transform, grid)
        return transform, self.outlier_score(agreement(self.scan, *resample_scan(scan, transform, grid)), doubts)
