"""Registering a pair, and checking the result."""

from collections.abc import Mapping
from os import PathLike

from mrfreg.api.provenance import Run, mapping_of, run_behind
from mrfreg.api.result import Result
from mrfreg.config import presets
from mrfreg.errors import InputError, warn_of
from mrfreg.evaluation import failure_checks, metrics
from mrfreg.image.grid import Image
from mrfreg.io.images import ImageSource, read_image
from mrfreg.io.points import PointSource, read_points
from mrfreg.io.priors import read_prior
from mrfreg.io.transforms import TransformSource, read_transform
from mrfreg.registration import pipeline
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.preparation import prepare
from mrfreg.runtime.parallel import run_slabs
from mrfreg.runtime.progress import Listener
from mrfreg.runtime.threads import using_threads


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
    """Aligns `moving` to `fixed`. Bad input raises `InputError`, and each doubt is also a `DoubtfulResult` warning.

    Args:
        fixed, moving: Each an image file, a folder of DICOM files or a SimpleITK image, in 2D or 3D.
        preset: A preset's name, the path of a preset file or `report.json`, or a result's `settings`.
        model: "translation", "rigid", "similarity", "affine", "bspline" or "mesh", in place of the preset's.
        measure: A similarity measure's name, in place of the preset's.
        solver: The name of the labelling's MRF solver, in place of the preset's.
        settings: Changes to the preset by key, as in `{"stiffness": 2}`; see docs/settings.md.
        initial: A linear transform to start from, fixed to moving, as a file or a SimpleITK transform.
        fixed_mask, moving_mask: Images on any grid. Only their non-zero voxels count.
        fixed_ignore, moving_ignore: Images on any grid. Their non-zero voxels do not count.
        rigid: A label map on the fixed scan. Each structure in it moves without bending.
        stiffness_map: An image on the fixed scan whose values, from 0.001 to 1000, multiply the stiffness.
        layers: For the mesh model, a label map on the fixed scan. Each region in it may slide past the others.
        fixed_points, moving_points: Matching points that steer the result, as files or arrays (n, 3) in LPS
            millimetres.
        prior: A file from `learn_prior` for this fixed scan.
        threads: From 1 to 256. By default one for each core, up to 16.
        progress: Called with each `Update`. It may raise `Cancelled`, or `Stopped` to keep the best result so far.

    Returns:
        The transform from fixed points to moving points, with its doubts and figures.

    Example:
        >>> result = mrfreg.register("ct.nii.gz", "mr.nii.gz", "fusion")
        >>> result.save("result")
    """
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
        outcome = pipeline.register(inputs, resolved, progress)
    warn_of(outcome.doubts)
    sources = fixed, moving, initial, *maps.values(), fixed_points, moving_points, prior
    return Result(
        images,
        outcome.scans,
        outcome.transform,
        outcome.doubts,
        outcome.settings,
        metrics.Checks(guidance=tuple(inputs.guidance), layers=inputs.layers),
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
    """Checks a transform against points and label maps that did not steer it.

    Args:
        fixed, moving: The two scans, as for `register`.
        transform: From fixed to moving: a result, a transform or field file, or a SimpleITK transform.
        fixed_points, moving_points: Matching points, as files or arrays (n, 3) in LPS millimetres.
        fixed_labels, moving_labels: Label maps in which equal values mark the same structure.
        layers: The regions that were free to slide. Folds are counted only within them.
        reverse: The transform from registering the scans the other way round.

    Returns:
        A result whose `figures` hold the distances in millimetres, the volumes in millilitres and the Dice
        overlaps.

    Example:
        >>> checked = mrfreg.evaluate("ct.nii.gz", "mr.nii.gz", result, fixed_points="a.csv", moving_points="b.csv")
        >>> checked.figures["landmarks_mm"]["mean"]
    """
    if (fixed_labels is None) != (moving_labels is None):
        raise InputError("Label maps come in pairs: give both the fixed and the moving one.")
    structures = []
    if fixed_labels is not None and moving_labels is not None:
        structures.append(
            metrics.Structures(
                read_image(fixed_labels, "fixed label map"), read_image(moving_labels, "moving label map")
            )
        )
    mapping, images = mapping_of(transform), _read_pair(fixed, moving)
    points = _point_pairs(fixed_points, moving_points, images[0].dimension)
    scans = prepare(images[0], "fixed"), prepare(images[1], "moving")
    run = run_behind(transform, mapping) or Run(tuple(failure_checks.check_foreign(*scans, mapping)))
    regions = run.layers if layers is None else read_image(layers, "map of layers")
    checks = metrics.Checks(
        points, tuple(structures), None if reverse is None else mapping_of(reverse), run.guidance, regions
    )
    sources = fixed, moving, transform, fixed_points, moving_points, fixed_labels, moving_labels, layers, reverse
    return Result(images, scans, mapping, run.doubts, run.settings, checks, sources=sources)


def _read_pair(fixed: ImageSource, moving: ImageSource) -> tuple[Image, Image]:
    sources, images = ((fixed, "fixed image"), (moving, "moving image")), dict[int, Image]()

    def read(start: int, stop: int) -> None:
        images.update({number: read_image(*sources[number]) for number in range(start, stop)})

    run_slabs(read, len(sources))
    return images[0], images[1]


def _point_pairs(fixed: PointSource | None, moving: PointSource | None, dimension: int) -> PointPairs | None:
    if fixed is None and moving is None:
        return None
    if fixed is None or moving is None:
        raise InputError("Points come in pairs: give both the fixed and the moving list.")
    return PointPairs(
        read_points(fixed, "fixed point list", dimension).positions,
        read_points(moving, "moving point list", dimension).positions,
    )
