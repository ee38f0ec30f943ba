"""Registering a pair, and using and checking the result."""

import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from mrfreg import presets
from mrfreg.applications import carry, evidence, learning, qa
from mrfreg.applications.register import Inputs, Registration
from mrfreg.arrays import Array
from mrfreg.errors import InputError, warn_of
from mrfreg.geometry.grid import Image
from mrfreg.geometry.intensity import looks_like_labels
from mrfreg.geometry.resample import resample
from mrfreg.geometry.scan import prepare
from mrfreg.geometry.transform import Transform
from mrfreg.io import destination, itk
from mrfreg.io.images import ImageSource, read_channels, read_image
from mrfreg.io.points import POINT_SUFFIXES, PointSource, read_points
from mrfreg.io.priors import read_prior, write_prior
from mrfreg.io.stored import doubts_about
from mrfreg.io.text import read_json
from mrfreg.io.transforms import TransformSource, read_transform
from mrfreg.models.landmarks import PointPairs
from mrfreg.progress import Listener
from mrfreg.result import Result
from mrfreg.settings import Settings
from mrfreg.threads import using_threads


def register(
    fixed: ImageSource,
    moving: ImageSource,
    preset: presets.PresetSource = "general",
    *,
    model: str | None = None,
    measure: str | None = None,
    solver: str | None = None,
    settings: Mapping[str, object] | None = None,
    initial: TransformSource | None = None,
    fixed_mask: ImageSource | None = None,
    moving_mask: ImageSource | None = None,
    fixed_ignore: ImageSource | None = None,
    moving_ignore: ImageSource | None = None,
    rigid: ImageSource | None = None,
    stiffness_map: ImageSource | None = None,
    layers: ImageSource | None = None,
    fixed_points: PointSource | None = None,
    moving_points: PointSource | None = None,
    prior: str | PathLike[str] | None = None,
    threads: int | None = None,
    progress: Listener | None = None,
) -> Result:
    """Aligns `moving` to `fixed`. `settings` changes the preset, as in {"stiffness": 2}. Raises InputError."""
    resolved = presets.resolve(preset, settings, model, measure, solver)
    maps = dict(
        zip(
            Inputs.MAPS,
            (fixed_mask, moving_mask, fixed_ignore, moving_ignore, rigid, stiffness_map, layers),
            strict=True,
        )
    )
    with using_threads(threads):
        images = _read_pair(fixed, moving)
        inputs = Inputs(
            *images,
            **{name: read_image(source, Inputs.MAPS[name]) for name, source in maps.items() if source is not None},
            initial=None if initial is None else read_transform(initial, "initial transform"),
            points=_point_pairs(fixed_points, moving_points, images[0].dimension),
            prior=None if prior is None else read_prior(prior),
        )
        outcome = Registration().run(inputs, resolved, progress)
    warn_of(outcome.doubts)
    sources = fixed, moving, initial, *maps.values(), fixed_points, moving_points, prior
    return Result(
        images,
        outcome.scans,
        outcome.transform,
        outcome.doubts,
        outcome.settings,
        qa.Checks(guidance=tuple(inputs.guidance), layers=inputs.layers),
        sources=sources,
    )


def apply(
    transform: TransformSource | Result,
    source: ImageSource | Array,
    reference: ImageSource | None = None,
    *,
    inverse: bool = False,
    labels: bool = False,
    grid: str = "reference",
) -> sitk.Image | Array:
    """Carries an image or points from the moving scan to the fixed one, or with `inverse` from fixed to moving.

    An image comes back on the grid of `reference`, or with `grid` on a "fine" or "whole" one like it.
    A label map is recognised as one; `labels` insists on it.
    """
    mapping = _mapping(transform)
    if run := _run_behind(transform, mapping):
        warn_of(run.doubts)
    if is_points(source):
        positions = read_points(source, "point list", 2 if mapping.is_planar else 3).positions
        positions = mapping.to_moving(positions) if inverse else mapping.to_fixed(positions)
        if reference is not None and not read_channels(reference, "reference image")[0].grid.contains(positions).any():
            raise InputError("No point lands in the reference: check the direction, and which scan is which.")
        return positions
    if reference is None:
        raise InputError("Carrying an image needs a reference image, whose grid the result takes.")
    target, channels = read_channels(reference, "reference image")[0], read_channels(source, "input image")
    labels = labels or (len(channels) == 1 and looks_like_labels(channels[0].values))
    if not carry.reaches(channels[0].grid, target.grid, mapping, inverse):
        raise InputError("Nothing of the input lands on the reference: check the direction, and which scan is which.")
    onto = carry.output_grid(grid, target.grid, channels[0].grid, mapping, inverse)
    carried = [resample(channel, mapping, onto, labels, inverse).values for channel in channels]
    return itk.to_itk_image(np.stack(carried, -1) if len(carried) > 1 else carried[0], onto, target.dimension)


def is_points(source: object) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in POINT_SUFFIXES
    return not isinstance(source, sitk.Image)


def evaluate(
    fixed: ImageSource,
    moving: ImageSource,
    transform: TransformSource | Result,
    *,
    fixed_points: PointSource | None = None,
    moving_points: PointSource | None = None,
    fixed_labels: ImageSource | None = None,
    moving_labels: ImageSource | None = None,
    layers: ImageSource | None = None,
    reverse: TransformSource | Result | None = None,
) -> Result:
    """Checks a transform against points and label maps that did not steer it; see the result's `figures`.

    `reverse` is the result of registering the scans the other way round.
    """
    if (fixed_labels is None) != (moving_labels is None):
        raise InputError("Label maps come in pairs: give both the fixed and the moving one.")
    structures = []
    if fixed_labels is not None and moving_labels is not None:
        structures.append(
            qa.Structures(read_image(fixed_labels, "fixed label map"), read_image(moving_labels, "moving label map"))
        )
    mapping, images = _mapping(transform), _read_pair(fixed, moving)
    points = _point_pairs(fixed_points, moving_points, images[0].dimension)
    scans = prepare(images[0], "fixed"), prepare(images[1], "moving")
    run = _run_behind(transform, mapping) or _Run(tuple(evidence.doubts_of(*scans, mapping)))
    regions = run.layers if layers is None else read_image(layers, "map of layers")
    checks = qa.Checks(points, tuple(structures), None if reverse is None else _mapping(reverse), run.guidance, regions)
    sources = fixed, moving, transform, fixed_points, moving_points, fixed_labels, moving_labels, layers, reverse
    return Result(images, scans, mapping, run.doubts, run.settings, checks, sources=sources)


def learn_prior(
    fixed: ImageSource,
    examples: Sequence[TransformSource | Result],
    output: str | PathLike[str],
    *,
    grid_spacing_mm: float | None = None,
) -> Path:
    """Learns how things deform from `examples`, registrations to `fixed`, and writes a file for `register(prior=)`."""
    path = Path(output)
    destination.check(path.parent, [path.name], [fixed, *examples])

    def sound(number: int, example: TransformSource | Result) -> Transform:
        mapping = _mapping(example)
        if (run := _run_behind(example, mapping)) and run.doubts:
            raise InputError(f"Example {number} is doubtful, so leave it out: {run.doubts[0]}")
        return mapping

    scan = prepare(read_image(fixed, "fixed image"), "fixed")
    write_prior(learning.learn(scan, map(sound, itertools.count(1), examples), grid_spacing_mm), path)
    return path


@dataclass(frozen=True)
class _Run:
    doubts: tuple[str, ...]
    settings: Settings | None = None
    guidance: tuple[str, ...] = ()
    layers: Image | None = None


def _run_behind(source: TransformSource | Result, mapping: Transform) -> _Run | None:
    """What is known of the run that made a transform: for a file, from the report beside it if that is about it."""
    if isinstance(source, Result):
        return _Run(source.doubts, source.settings, source.checks.guidance, source.checks.layers)
    if isinstance(source, sitk.Transform):
        return None
    if doubts := doubts_about(Path(source), mapping):
        return _Run(doubts)
    if not (path := Path(source).with_name("report.json")).is_file():
        return None
    stored = read_json(path, "report beside the transform")
    if not isinstance(stored, dict) or stored.get("transform_digest") != mapping.digest() or not stored.get("settings"):
        return None
    return _Run(tuple(stored["doubts"]), presets.from_stored(stored), tuple(stored["figures"]["guided_by"]))


def _mapping(transform: TransformSource | Result) -> Transform:
    return transform.mapping if isinstance(transform, Result) else read_transform(transform)


def _read_pair(fixed: ImageSource, moving: ImageSource) -> tuple[Image, Image]:
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(read_image, moving, "moving image")
        return read_image(fixed, "fixed image"), later.result()


def _point_pairs(fixed: PointSource | None, moving: PointSource | None, dimension: int) -> PointPairs | None:
    if fixed is None and moving is None:
        return None
    if fixed is None or moving is None:
        raise InputError("Points come in pairs: give both the fixed and the moving list.")
    return PointPairs(
        read_points(fixed, "fixed point list", dimension).positions,
        read_points(moving, "moving point list", dimension).positions,
    )
