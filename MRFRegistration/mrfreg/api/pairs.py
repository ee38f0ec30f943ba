"""Registering a pair, and checking the result."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from os import PathLike

from mrfreg import presets
from mrfreg.api.runs import Run, mapping_of, run_behind
from mrfreg.applications import evidence, qa
from mrfreg.applications.inputs import Inputs
from mrfreg.applications.register import Registration
from mrfreg.errors import InputError, warn_of
from mrfreg.geometry.grid import Image
from mrfreg.geometry.preparation import prepare
from mrfreg.io.images import ImageSource, read_image
from mrfreg.io.points import PointSource, read_points
from mrfreg.io.priors import read_prior
from mrfreg.io.transforms import TransformSource, read_transform
from mrfreg.models.landmarks import PointPairs
from mrfreg.progress import Listener
from mrfreg.result import Result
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
    given = fixed_mask, moving_mask, fixed_ignore, moving_ignore, rigid, stiffness_map, layers
    maps = dict(zip(Inputs.MAPS, given, strict=True))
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
    mapping, images = mapping_of(transform), _read_pair(fixed, moving)
    points = _point_pairs(fixed_points, moving_points, images[0].dimension)
    scans = prepare(images[0], "fixed"), prepare(images[1], "moving")
    run = run_behind(transform, mapping) or Run(tuple(evidence.doubts_of(*scans, mapping)))
    regions = run.layers if layers is None else read_image(layers, "map of layers")
    checks = qa.Checks(
        points, tuple(structures), None if reverse is None else mapping_of(reverse), run.guidance, regions
    )
    sources = fixed, moving, transform, fixed_points, moving_points, fixed_labels, moving_labels, layers, reverse
    return Result(images, scans, mapping, run.doubts, run.settings, checks, sources=sources)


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
