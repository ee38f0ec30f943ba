"""The worker's jobs on a pair of scans."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrfreg import phantom
from mrfreg.api.result import Result
from mrfreg.config import presets
from mrfreg.errors import InputError, Stopped
from mrfreg.evaluation import failure_checks, metrics, one_patient
from mrfreg.evaluation.structure_matches import LabelMaps, NamedStructure, Structures, as_contours
from mrfreg.evaluation.views import Views
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.image.kinds import Kind, kind_of_values
from mrfreg.image.scan import Scan
from mrfreg.image.segmentation import Mask
from mrfreg.io.priors import read_prior, write_prior
from mrfreg.registration import pipeline
from mrfreg.registration.constraints import prior_learning
from mrfreg.registration.constraints.contours import Contours
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.constraints.prior import Prior
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.preparation import prepare
from mrfreg.registration.stage_cache import StageCache
from mrfreg.runtime.progress import Listener, Update
from mrfreg.transforms import output_grids
from mrfreg.transforms.plain import PlainTransform
from mrfreg.transforms.resample import resample_volume
from mrfreg.transforms.segments import resample_contour
from mrfreg.transforms.transform import Transform
from mrfreg.worker import protocol
from mrfreg.worker.exchange import digest

_VIEW_VOXELS = 20_000_000


def warm_up(listener: Listener) -> None:
    fixed, moving, _ = phantom.demo_pair(8.0)
    quick = {"polish.iterations": 1, "polish.voxel_mm": 6, "grid_spacing_mm": 24, "deformable.steps": 1}
    inputs, cache = Inputs(fixed, moving), StageCache()
    for name in ("general", "breathing"):
        settings = presets.resolve(name, quick | {"linear.model": "translation", "linear.samples": 1000})
        outcome = pipeline.register(inputs, settings, listener, cache)
    metrics.evaluate(*outcome.scans, outcome.transform, metrics.Checks())


def register(request: protocol.Register, listener: Listener, cache: StageCache) -> protocol.Registered:
    inputs = _inputs(request.scans, request.guidance, cache)
    outcome = pipeline.register(inputs, request.settings, listener, cache)
    with suppress(Stopped):  # the views show the result while its figures and the other outputs are made
        listener(Update(1.0, "Checking the result", transform=outcome.transform))
    checks = replace(
        _checks(request.checks, inputs.guidance, request.guidance, outcome.transform),
        used=outcome.adapted,
        one_patient=one_patient.evidence(outcome.detail, request.checks.has_one_patient_id),
    )
    return protocol.Registered(
        outcome.transform.plain(),
        _outputs(request.scans, outcome.transform, request.wanted),
        outcome.settings,
        list(outcome.doubts),
        metrics.evaluate(*outcome.scans, outcome.transform, checks),
    )


def make_outputs(request: protocol.MakeOutputs, cache: StageCache) -> protocol.Outputs:
    return _outputs(request.scans, _transform(request.transform, cache), request.wanted)


def evaluate(request: protocol.Evaluate, listener: Listener, cache: StageCache) -> protocol.Evaluated:
    result = result_of(request, listener, cache)
    if request.report_folder:
        result.save(request.report_folder, ["report"])
    return protocol.Evaluated(list(result.doubts), result.figures)


def result_of(request: protocol.Evaluate, listener: Listener, cache: StageCache) -> Result:
    scans, transform, reverse = _unmasked_scans(request.scans, cache), _transform(request.transform, cache), None
    if request.reverse_settings:
        swapped = _inputs(request.scans, request.guidance, cache).swapped()
        reverse = pipeline.register(swapped, request.reverse_settings, listener).transform
    doubts = failure_checks.check_foreign(*scans, transform) if request.doubts is None else request.doubts
    checks = replace(
        _checks(request.checks, request.guided_by, request.guidance, transform),
        reverse=reverse,
        used=request.used,
        one_patient=one_patient.evidence_anew(scans, transform, request.settings, request.checks.has_one_patient_id),
    )
    fixed, moving = (
        replace(one, kind=kind_of_values(one.values)) for one in (request.scans.fixed, request.scans.moving)
    )
    return Result(
        (fixed, moving),
        scans,
        transform,
        tuple(doubts),
        request.settings,
        checks,
        request.verdict,
        identity=request.identity,
    )


def draw_view(request: protocol.DrawView, cache: StageCache) -> Image:
    fixed, moving = _unmasked_scans(request.scans, cache)
    coarser = max(1, (fixed.values.size / _VIEW_VOXELS) ** (1 / fixed.grid.non_singleton_axes.sum()))
    grid = fixed.grid.respaced(coarser * fixed.grid.spacing_mm)
    values = getattr(Views(fixed, moving, _transform(request.transform, cache), grid), request.view)()
    return Image(values.astype(np.uint8 if values.dtype == bool else np.float32), grid)


def apply_transform(request: protocol.ApplyTransform, cache: StageCache) -> protocol.Transformable:
    transform, inverse, inputs = _transform(request.transform, cache), request.inverse, request.inputs
    source, reference = request.scans.moving.grid, request.scans.fixed.grid
    if inverse:
        source, reference = reference, source

    def grid_for(image: Image) -> Grid:
        return output_grids.output_grid(request.grid, reference, image.grid, transform, inverse)

    points, image, contours = np.reshape(inputs.points or (), (-1, 3)), inputs.image, list(inputs.contours)
    lattices = [one.grid.lattice(9) for one in (image, *contours) if one]
    if not source.contains(np.concatenate([points, *lattices])).any():
        raise InputError(f"This lies outside the {'fixed' if inverse else 'moving'} scan: check the direction.")
    if inputs.is_rigid:
        points = map_points(transform.rigid_near(points[0], inverse), points)
    else:
        points = transform.to_moving(points) if inverse else transform.to_fixed(points)
    return protocol.Transformable(
        resampled(image, inputs.kind, transform, grid_for(image), inverse) if image else None,
        inputs.kind,
        [resample_contour(contour, transform, grid_for(contour), inverse) for contour in contours],
        points.tolist(),
    )


def resampled(image: Image, kind: str, transform: Transform, grid: Grid, inverse: bool = False) -> Image:
    output_grids.check_memory(grid, image.values.itemsize)
    return resample_volume(replace(image, kind=Kind(kind)), transform, grid, inverse)


def learn_prior(request: protocol.LearnPrior) -> None:
    prior = prior_learning.learn(prepare(request.fixed, "fixed"), map(Transform.of, request.examples))
    write_prior(prior, Path(request.path))


def _outputs(scans: protocol.Scans, transform: Transform, wanted: protocol.WantedOutputs) -> protocol.Outputs:
    field = warped = None
    if wanted.field:
        field = Image(transform.displacement(scans.fixed.grid), scans.fixed.grid)
    if wanted.warped_grid:
        grid = output_grids.output_grid(wanted.warped_grid, scans.fixed.grid, scans.moving.grid, transform)
        warped = resampled(scans.moving, wanted.warped_kind, transform, grid)
    return protocol.Outputs(field, warped)


def _inputs(scans: protocol.Scans, guidance: protocol.Guidance, cache: StageCache) -> Inputs:
    prior_file = Path(guidance.prior)
    written_at = prior_file.stat().st_mtime_ns if prior_file.is_file() else None
    return Inputs(
        scans.fixed,
        scans.moving,
        **{name: getattr(guidance, name) for name in Inputs.MAPS},
        initial=cache.get("initial", Transform.of, guidance.initial) if guidance.initial else None,
        points=cache.get("steering points", _point_pairs, guidance.points),
        prior=cache.get("prior", _read_prior, prior_file, written_at) if guidance.prior else None,
        contours=_guiding(guidance.contours, cache),
    )


def _read_prior(path: Path, written_at: int | None) -> Prior:
    """The time is among the inputs so that a file that was learned again is read again."""
    return read_prior(path)


def _guiding(contours: Sequence[protocol.Contours], cache: StageCache) -> Contours | None:
    """The same object while the drawings are the same, so that the stages that use them are not redone."""

    def made(digests: list[object]) -> Contours:
        return as_contours(_structures(contours))

    digests: list[object] = [(one.name, one.fixed and digest(one.fixed), digest(one.moving)) for one in contours]
    return cache.get("contours", made, digests) if contours else None


def _structures(contours: Sequence[protocol.Contours]) -> Structures:
    structures = list[LabelMaps | NamedStructure]()
    for one in contours:
        if not one.name:
            structures.append(LabelMaps(one.fixed, one.moving))
        elif moving := Mask.of(one.moving.values, one.moving.grid):
            fixed = Mask.of(one.fixed.values, one.fixed.grid) if one.fixed else None
            structures.append(NamedStructure(one.name, fixed, moving))
    return structures


def _checks(
    checks: protocol.Checks, guided_by: list[str], guidance: protocol.Guidance, transform: Transform
) -> metrics.Checks:
    return metrics.Checks(
        _point_pairs(checks.points), _structures(checks.contours), None, tuple(guided_by), guidance.layers,
        tolerances=checks.tolerances or {},
        target=metrics.target_of(guidance.fixed_mask, guidance.moving_mask, transform),
    )  # fmt: skip


def _unmasked_scans(scans: protocol.Scans, cache: StageCache) -> tuple[Scan, Scan]:
    fixed = cache.get("unmasked fixed scan", prepare, scans.fixed, "fixed")
    return fixed, cache.get("unmasked moving scan", prepare, scans.moving, "moving")


def _transform(plain: PlainTransform, cache: StageCache) -> Transform:
    return cache.get("given transform", Transform.of, plain)


def _point_pairs(lists: protocol.PointLists | None) -> PointPairs | None:
    return PointPairs(np.reshape(lists.fixed, (-1, 3)), np.reshape(lists.moving, (-1, 3))) if lists else None
