"""2D-3D registration."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfreg.errors import InputError, warn_of
from mrfreg.evaluation.pictures import blend
from mrfreg.io import destination, folder_index, itk_objects
from mrfreg.io.images import ImageSource, read_image
from mrfreg.io.itk_transform_file import write_transform
from mrfreg.io.transforms import TransformSource, read_transform
from mrfreg.radiographs import projection
from mrfreg.radiographs.geometry_file import GeometrySource, read_views
from mrfreg.registration.linear import start
from mrfreg.registration.preparation import prepare
from mrfreg.runtime.progress import Listener, Progress
from mrfreg.transforms.transform import Transform

_LEAST_CORRELATION, _LEAST_DEGREES = 0.6, 15


@dataclass(frozen=True, eq=False)
class RadiographResult:
    transform: sitk.Transform = field(repr=False)
    """From points in the room to points in the CT."""
    correlations: list[float]
    doubts: tuple[str, ...]


def register_radiographs(
    ct: ImageSource, radiographs: Sequence[ImageSource], geometry: GeometrySource,
    output: str | PathLike[str] | None = None, *, initial: TransformSource | None = None,
    progress: Listener | None = None,
) -> RadiographResult:  # fmt: skip
    """Finds where a CT lies in the room, from radiographs of it (Zikic et al. 2010).

    Args:
        ct: The volume.
        radiographs: One or more 2D images. Two, at least 15° apart, fix the pose.
        geometry: A JSON file, or its content, that places each source and detector in millimetres; see
            docs/models.md.
        output: A folder for the transform and a picture of each view.
        initial: A rigid transform from the room to the CT, within about 15 mm and 10°. By default the CT's header.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        The transform from the room to the CT, and how well each view is reproduced.

    Example:
        >>> pose = mrfreg.register_radiographs("ct.nrrd", ["ap.png", "side.png"], "views.json").transform
    """
    views, scan = read_views(radiographs, geometry), prepare(read_image(ct, "CT"), "CT")
    first = Transform() if initial is None else read_transform(initial, "initial transform")
    start.check_initial(first)
    pictures = [f"view{number}.png" for number in range(1, len(views) + 1)]
    if output:
        destination.check_results(
            Path(output), ["transform.h5", "radiographs.json", *pictures], [ct, *radiographs, geometry, initial]
        )
    if scan.grid.is_flat or not all(projection.Rays(view, scan, first.matrix, 8, 1).is_seen for view in views):
        raise InputError(
            "The CT is not a volume between each source and its detector: check the geometry and the start."
        )
    matrix, correlations = projection.fit(views, scan, first.matrix, Progress(progress, "Fitting"))
    doubts = _doubts(views, correlations)
    if output:
        with destination.staged_results(Path(output)) as scratch:
            write_transform(Transform(matrix), 3, scratch / "transform.h5", doubts)
            doubtful = folder_index.doubtful([Transform(matrix)], [doubts])
            folder_index.write_index(scratch, "radiographs", {"correlations": correlations, "doubtful": doubtful})
            for view, name in zip(views, pictures, strict=True):
                if (rays := projection.Rays(view, scan, matrix, 200, 8)).is_seen:
                    blend(*rays.compared(matrix)).save(scratch / name)
    warn_of(doubts)
    return RadiographResult(itk_objects.to_itk_transform(Transform(matrix)), correlations, doubts)


def _doubts(views: list[projection.View], correlations: list[float]) -> tuple[str, ...]:
    doubts = [
        f"The CT does not reproduce the detail of radiograph {number}: check its geometry, and give a closer start."
        for number, correlation in enumerate(correlations, 1)
        if not correlation > _LEAST_CORRELATION
    ]
    beams = np.array([view.image.grid.centre - view.source for view in views])
    beams /= np.linalg.norm(beams, axis=1, keepdims=True)
    if np.abs(beams @ beams.T).min() > np.cos(np.radians(_LEAST_DEGREES)):
        doubts.append("From one direction, the position along the beam is only roughly known: add a second view.")
    return tuple(doubts)
