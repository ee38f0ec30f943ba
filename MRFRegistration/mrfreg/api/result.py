"""A transform between two scans, and everything that can be made from it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.evaluation import metrics
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.evaluation.pictures import Pictures
from mrfreg.evaluation.report import Report, Verdict
from mrfreg.evaluation.uncertainty import uncertainty
from mrfreg.image.grid import Image
from mrfreg.image.scan import Scan
from mrfreg.io import destination, itk_objects, outputs
from mrfreg.io.images import write_image
from mrfreg.io.transforms import write_transform
from mrfreg.registration.linear.start import header_pose
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True, eq=False)
class Result:
    """Points and vectors are LPS millimetres. The transform takes fixed points to moving points, as in ITK."""

    images: tuple[Image, Image] = field(repr=False)
    scans: tuple[Scan, Scan] = field(repr=False)
    mapping: Transform = field(repr=False)
    doubts: tuple[str, ...]
    """Why the result may be wrong; empty when it looks sound."""
    settings: Settings | None = field(repr=False)
    """As resolved for this run. Passing them as the preset repeats it."""
    checks: metrics.Checks = field(default_factory=metrics.Checks, repr=False)
    verdict: Verdict | None = None
    sources: tuple[object, ...] = field(default=(), repr=False)
    """The files that saving must not overwrite."""

    @cached_property
    def transform(self) -> sitk.Transform:
        return itk_objects.to_itk_transform(self.mapping, self._dimension)

    @cached_property
    def figures(self) -> Metrics:
        return metrics.evaluate(*self.scans, self.mapping, self.checks)

    def to_moving(self, points: ArrayLike) -> Array:
        """Where fixed points (n, 3) lie in the moving scan."""
        return self.mapping.to_moving(np.asarray(points, float))

    def to_fixed(self, points: ArrayLike) -> Array:
        """Where moving points (n, 3) lie in the fixed scan."""
        return self.mapping.to_fixed(np.asarray(points, float))

    def image(self, name: str) -> sitk.Image:
        """`warped`, `displacement`, `jacobian` or `uncertainty` on the fixed grid, or `inverse` on the moving one."""
        volume = self.volume(name)
        return itk_objects.to_itk_image(volume.values, volume.grid, self._dimension)

    def volume(self, name: str) -> Image:
        fixed, moving = self.images
        if name == "warped":
            return resample(moving, self.mapping, fixed.grid)
        if name == "jacobian":
            return Image(self.mapping.jacobian(fixed.grid), fixed.grid)
        if name == "uncertainty":
            return uncertainty(*self.scans, self.mapping, fixed.grid)
        if name not in ("displacement", "inverse"):
            raise InputError(f"There is no image {name!r}; choose from {', '.join(outputs.IMAGES)}.")
        grid = moving.grid if name == "inverse" else fixed.grid
        return Image(self.mapping.displacement(grid, name == "inverse")[..., : self._dimension], grid)

    def judged(self, accepted: bool, comment: str = "") -> "Result":
        """A copy whose report records the user's verdict."""
        return replace(self, verdict=Verdict(accepted, comment))

    def pictures(self) -> Pictures:
        return Pictures(*self.scans, self.mapping, Transform(header_pose(*(scan.grid for scan in self.scans))))

    def report(self) -> Report:
        settings = self.settings.as_dict() if self.settings else None
        return Report(self.mapping.digest(), self.doubts, self.figures, settings, self.verdict)

    def save(self, folder: str | PathLike[str], write: Iterable[str] = outputs.DEFAULT) -> list[Path]:
        """Writes all of the outputs or none. Beside a new transform, an earlier run's other outputs are renewed too."""
        planned = outputs.plan(Path(folder), write, self.images[0].grid.is_sheared, self.sources)
        with destination.staged(Path(folder)) as scratch:
            for name, files in planned.items():
                if name == "transform":
                    write_transform(self.mapping, self._dimension, scratch / files[0])
                elif name == "report":
                    self.report().write(scratch, self.pictures())
                else:
                    write_image(self.image(name), scratch / files[0])
        return [Path(folder) / file for files in planned.values() for file in files]

    @property
    def _dimension(self) -> int:
        return max(image.dimension for image in self.images)
