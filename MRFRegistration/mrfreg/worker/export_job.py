"""The panel's Export: the transform, the resampled scan, what is carried and the report, whole or not at all.

No file is named after a node, since a node's name may identify the patient.
"""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mrfreg.api.result import Result
from mrfreg.api.transforming import structures, volumes
from mrfreg.api.transforming.request import NOTHING_LANDS, Request
from mrfreg.errors import InputError, Notice, notify
from mrfreg.image.grid import Image
from mrfreg.image.kinds import Kind
from mrfreg.image.segmentation import Mask, Segment
from mrfreg.io import destination
from mrfreg.io.images import Volume, suffix_for
from mrfreg.io.points import Points, write_points
from mrfreg.io.structures import Segmentation
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.progress import Listener
from mrfreg.worker import pair_jobs, protocol

if TYPE_CHECKING:
    from mrfreg.io.dicom.stacks import Stack


def export(request: protocol.Export, listener: Listener, cache: StageCache) -> protocol.Written:
    result, folder = pair_jobs.result_of(request.evaluation, listener, cache), Path(request.folder)
    fixed, moving = result.images
    reference, moving = Volume(fixed), replace(moving, kind=Kind(request.wanted.warped_kind))
    stacks = [_as_seen(scan, role) for scan, role in zip(request.dicom, ("fixed", "moving"), strict=False)]
    if stacks:
        result = replace(result, stacks=(stacks[0], stacks[1]))
        reference = Volume(Image(np.broadcast_to(np.uint8(0), stacks[0].grid.shape), stacks[0].grid), stacks[0])
    doubts = result.doubts_and_rejection
    way = Request(
        result.mapping, False, doubts, "reference" if stacks else request.wanted.warped_grid or "reference", None, None
    )
    destination.check(folder, [], [])
    with (
        warnings.catch_warnings(record=True, action="always", category=Notice) as raised,
        destination.staged(folder) as scratch,
    ):
        result.save(scratch, ["registration" if stacks else "transform", "report"])
        if stacks:
            from mrfreg.io.dicom import datasets

            way = replace(way, registration=datasets.read(scratch / "registration.dcm"))
        warped = scratch / ("series" if stacks else f"warped{suffix_for(fixed.grid)}")
        volumes.transform_volume(Volume(moving, result.stacks[1]), replace(way, output=warped), reference, None, None)
        counts = Counter[str]()
        for one in request.carried:
            stem, suffix = _name(one, bool(stacks))
            counts[stem] += 1
            path = scratch / (stem + (f"-{counts[stem]}" if counts[stem] > 1 else "") + suffix)
            _carry(one, replace(way, output=path), reference, result)
        names = sorted(path.name for path in scratch.glob("[!.]*"))
    notes = [str(one.message) for one in raised if one.category is Notice]
    return protocol.Written(protocol.Evaluated(list(result.doubts), result.figures), names, notes)


def _name(one: protocol.Exported, as_dicom: bool) -> tuple[str, str]:
    if one.points is not None:
        return "points", ".mrk.json"
    if not one.image or one.kind == Kind.LABELS:
        return "structures", ".dcm" if as_dicom else ".seg.nrrd"
    if one.kind != Kind.DOSE:
        return "volume", "" if as_dicom else ".nrrd"
    if as_dicom and not one.dicom_files:
        notify("The dose did not come from DICOM, so it names no plan and is written as NRRD.")
    return "dose", ".dcm" if as_dicom and one.dicom_files else ".nrrd"


def _carry(one: protocol.Exported, way: Request, reference: Volume, result: Result) -> None:
    assert way.output
    if one.points is not None:
        points = np.reshape(one.points, (-1, 3))
        if not result.images[1].grid.contains(points).any():
            raise InputError(NOTHING_LANDS)
        write_points(Points(way.move(points), tuple(one.labels)), way.output)
    elif not one.image:
        segments = [
            Segment(drawn.name, number, Mask.of(drawn.mask.values, drawn.mask.grid), tuple(drawn.colour))
            for number, drawn in enumerate(one.segments, 1)
        ]
        structures.transform_structures(Segmentation(segments), way, reference)
    elif one.kind == Kind.LABELS:
        structures.transform_structures(Volume(replace(one.image, kind=Kind.LABELS)), way, reference)
    else:
        stack = _stack(one.dicom_files, "carried volume") if one.dicom_files and reference.stack else None
        if stack and one.kind == Kind.DOSE:
            _check_dose(one.image, stack)
        volumes.transform_volume(Volume(replace(one.image, kind=Kind(one.kind)), stack), way, reference, None, None)


def _stack(files: Sequence[str], role: str) -> "Stack":
    from mrfreg.io.dicom.choice import Chosen
    from mrfreg.io.dicom.export import read_export
    from mrfreg.io.dicom.stacks import read_frames

    found = read_export(map(Path, files))
    if len(found.series) != 1 or found.unreadable:
        raise InputError(
            f"The DICOM files of the {role} are no longer all there: import them again, or export as files."
        )
    return Chosen(found.series[0]).stack(read_frames(found.series[0], role), role)


def _as_seen(scan: protocol.DicomScan, role: str) -> "Stack":
    """DICOM objects refer to the files' own coordinates, so the volume must still lie where its files put it."""
    stack = _stack(scan.files, f"{role} scan")
    apart_mm = np.linalg.norm(stack.grid.corners[:, None] - np.array(scan.corners), axis=-1).min(1).max()
    if apart_mm > 0.25 * stack.grid.spacing_mm.max():
        raise InputError(
            f"The {role} volume is not where its DICOM files put it, so a planning system would place the result "
            "wrongly. Load it again without moving or cropping it, or export as files."
        )
    return stack


def _check_dose(loaded: Image, stack: "Stack") -> None:
    """The new object takes its unit and plan from the file, which must therefore hold the same numbers."""
    from mrfreg.io.dicom.pixels import read_stack

    if not np.isclose(loaded.values.max(), read_stack(stack, "dose").values.max(), rtol=1e-3):
        raise InputError("The dose's values are not those of its DICOM file: load it again, or export as files.")
