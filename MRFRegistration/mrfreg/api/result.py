"""A transform between two scans, and everything that can be made from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.evaluation import metrics
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.evaluation.uncertainty import uncertainty
from mrfreg.evaluation.verdict import Verdict
from mrfreg.image.grid import Image
from mrfreg.image.scan import Scan
from mrfreg.io import destination, itk_objects, outputs
from mrfreg.io.images import write_image
from mrfreg.io.itk_transform_file import write_transform
from mrfreg.io.manifest import Manifest, TransformRecord
from mrfreg.registration.linear.start import header_pose
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.folders import is_writable
from mrfreg.runtime.parallel import side_by_side
from mrfreg.transforms.resample import resample_volume
from mrfreg.transforms.transform import Transform

if TYPE_CHECKING:  # a run that needs none of these does not wait for them
    from mrfreg.evaluation.pictures import Pictures
    from mrfreg.evaluation.report import Report
    from mrfreg.io.dicom.stacks import Stack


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
    stacks: "tuple[Stack | None, Stack | None]" = field(default=(None, None), repr=False)
    """The DICOM slices of the two scans."""
    transform_file: Path | None = field(default=None, repr=False)
    """Where the transform was read from."""
    identity: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For the report. It is empty unless the user asked for it."""

    @property
    def frames(self) -> tuple[str, ...]:
        """Fingerprints of the two frames of reference, if both are known."""
        fingerprints = tuple(stack.identity.frame_fingerprint if stack else "" for stack in self.stacks)
        return fingerprints if all(fingerprints) else ()

    @property
    def doubts_and_rejection(self) -> tuple[str, ...]:
        """What everything that is made from this result must repeat."""
        return (*self.doubts, *(self.verdict.doubts if self.verdict else ()))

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
            return resample_volume(moving, self.mapping, fixed.grid)
        if name == "jacobian":
            return Image(self.mapping.jacobian(fixed.grid), fixed.grid)
        if name == "uncertainty":
            return uncertainty(*self.scans, self.mapping, fixed.grid)
        if name not in ("displacement", "inverse"):
            raise InputError(f"There is no image {name!r}; choose from {', '.join(outputs.IMAGES)}.")
        grid = moving.grid if name == "inverse" else fixed.grid
        return Image(self.mapping.displacement(grid, name == "inverse")[..., : self._dimension], grid)

    def judged(
        self, accepted: bool, comment: str = "", *, signer: str = "", intended_use: str = "", level: int | None = None
    ) -> "Result":
        """A copy whose report records the user's verdict. `level` is TG-132's, from 0 to 4. A signed one is dated."""
        today = date.today().isoformat() if signer else ""
        return replace(self, verdict=Verdict(accepted, comment, signer, intended_use, level, today))

    def pictures(self) -> "Pictures":
        from mrfreg.evaluation.pictures import Pictures

        headers = Transform(header_pose(*(scan.grid for scan in self.scans)))
        return Pictures(self.images, self.scans, self.mapping, headers, self.checks.structures)

    def report(self) -> "Report":
        from mrfreg.evaluation.report import Report, scan_digest

        digests = [scan_digest(image) for image in self.images]
        return Report(
            self.mapping.digest(), self.doubts, self.figures, self.settings, self.verdict, digests, self.identity
        )

    def save(self, folder: str | PathLike[str], write: Iterable[str] = outputs.DEFAULT) -> list[Path]:
        """Writes all of the outputs or none. Beside a new transform, an earlier run's other outputs are renewed too."""
        folder, is_dicom = Path(folder), [stack is not None for stack in self.stacks]
        plan = outputs.plan(folder, write, self.sources, is_dicom, self.images[0].grid.is_sheared)
        manifest, digest = Manifest.of(folder), self.mapping.digest()
        earlier = manifest.records.get(digest, TransformRecord()).rejection
        result = self if self.verdict or earlier is None else self.judged(False, earlier)
        frames = manifest.records.get(digest, TransformRecord()).frames if self.transform_file else []
        manifest.records[digest] = replace(result._record(), frames=frames or list(self.frames))
        manifest.transform_in |= {files[0]: digest for name, files in plan.files.items() if name in outputs.TRANSFORMS}
        with destination.staged_results(folder, manifest) as scratch:
            result._write_all({name: scratch / files[0] for name, files in plan.files.items()})
            left_over = [name for name in plan.stale if not (scratch / name).exists()]
        for name in left_over:
            (folder / name).unlink()
        self._record_verdict_at_source()
        return [folder / file for files in plan.files.values() for file in files]

    def _write_all(self, paths: dict[str, Path]) -> None:
        """The report is mostly Python and the warped image mostly packing, so the two are made side by side."""
        together = [name for name in ("report", "warped") if name in paths]
        side_by_side(self._write, *((name, paths[name]) for name in together))
        for name in (name for name in paths if name not in together):
            self._write(name, paths[name])

    def _write(self, name: str, path: Path) -> None:
        doubts = self.doubts_and_rejection
        fixed, moving = self.stacks
        if name == "transform":
            write_transform(self.mapping, self._dimension, path, self.doubts)
        elif name == "report":
            self.report().write(path.parent, self.pictures())
        elif name == "registration" and fixed and moving:
            from mrfreg.io.dicom.registration import write_registration

            write_registration(self.mapping, fixed, moving, doubts, path)
        elif name == "series" and fixed:
            from mrfreg.io.dicom.series import write_series

            write_series(self.volume("warped"), moving, fixed, doubts, path)
        else:
            write_image(self.image(name), path)

    def _record(self) -> TransformRecord:
        rejection = self.verdict.comment if self.verdict and not self.verdict.accepted else None
        return TransformRecord(list(self.doubts), rejection, list(self.frames))

    def _record_verdict_at_source(self) -> None:
        """So that it follows the transform's own file, wherever the report goes."""
        if not (self.verdict and self.transform_file and is_writable(home := self.transform_file.absolute().parent)):
            return
        manifest = Manifest.of(home)
        if manifest.owns(home, self.transform_file.name):
            digest = manifest.digest_in(self.transform_file) or self.mapping.digest()
            manifest.records.setdefault(digest, self._record()).rejection = self._record().rejection
            with destination.staged_results(home, manifest):
                pass

    @property
    def _dimension(self) -> int:
        return max(image.dimension for image in self.images)
