"""Registering a pair, and checking the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from mrfreg.api.provenance import read_given
from mrfreg.api.result import Result
from mrfreg.api.structure_pairs import paired_structures
from mrfreg.config import presets
from mrfreg.config.settings import Settings
from mrfreg.errors import InputError, warn_of
from mrfreg.evaluation import failure_checks, metrics, one_patient
from mrfreg.evaluation.structure_matches import as_contours
from mrfreg.evaluation.verdict import checked_tolerances
from mrfreg.image.grid import Image
from mrfreg.io.identity import OTHER_PATIENT
from mrfreg.io.images import ImageSource, SeriesChoice, Volume, read_volume
from mrfreg.io.points import PointSource, read_points
from mrfreg.io.priors import read_prior
from mrfreg.io.structures import box_mask, read_regions, split_names
from mrfreg.io.transforms import TransformSource, read_stored_transform
from mrfreg.registration import pipeline
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.preparation import prepare
from mrfreg.runtime import jit
from mrfreg.runtime.parallel import side_by_side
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
    fixed_series: SeriesChoice = None,
    moving_series: SeriesChoice = None,
    initial: TransformSource | None = None,
    fixed_mask: ImageSource | None = None,
    moving_mask: ImageSource | None = None,
    fixed_box: str | Sequence[float] | None = None,
    fixed_ignore: ImageSource | None = None,
    moving_ignore: ImageSource | None = None,
    rigid: ImageSource | None = None,
    stiffness_map: ImageSource | None = None,
    layers: ImageSource | None = None,
    fixed_points: PointSource | None = None,
    moving_points: PointSource | None = None,
    fixed_structures: ImageSource | None = None,
    moving_structures: ImageSource | None = None,
    prior: str | PathLike[str] | None = None,
    identify: bool = False,
    threads: int | None = None,
    progress: Listener | None = None,
) -> Result:
    """Aligns `moving` to `fixed`. Bad input raises `InputError`, and each doubt is also a `DoubtfulResult` warning.

    Args:
        fixed, moving: Each an image file, a DICOM file or folder, or a SimpleITK image, in 2D or 3D.
        preset: A preset's name, the path of a preset file or `report.json`, or a result's `settings`.
        model: "translation", "rigid", "similarity", "affine", "bspline" or "mesh", in place of the preset's.
        measure: A similarity measure's name, in place of the preset's.
        solver: The name of the labelling's MRF solver, in place of the preset's.
        settings: Changes to the preset by key, as in `{"stiffness": 2}`; see docs/settings.md.
        fixed_series, moving_series: In a DICOM export of several series: a number, a UID or part of a description.
        initial: Any transform to start from, fixed to moving, as a file or a SimpleITK transform.
        fixed_mask, moving_mask: Images or structures on any grid. Only their non-zero voxels count.
        fixed_box: In place of a fixed mask: two opposite corners of a target, as six numbers in LPS millimetres.
        fixed_ignore, moving_ignore: Images on any grid. Their non-zero voxels do not count.
        rigid: A label map on the fixed scan. Each structure in it moves without bending.
        stiffness_map: An image on the fixed scan whose values, from 0.001 to 1000, multiply the stiffness.
        layers: For the mesh model, a label map on the fixed scan. Each region in it may slide past the others.
        fixed_points, moving_points: Matching points that steer the result, as files or arrays (n, 3) in LPS
            millimetres.
        fixed_structures, moving_structures: Contours that guide the result. Segmentations and structure sets pair up
            by name, and label maps by value.
        prior: A file from `learn_prior` for this fixed scan.
        identify: Name the patient and the two series in the report.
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
        volumes, images = _read_pair((fixed, fixed_series), (moving, moving_series))
        identities = volumes[0].identity, volumes[1].identity
        if fixed_box is not None and fixed_mask is not None:
            raise InputError("Give a fixed box or a fixed mask, not both.")
        structures = paired_structures(fixed_structures, moving_structures, volumes, "set of structures")
        inputs = Inputs(
            *images,
            **{
                name: read_regions(source, Inputs.MAPS[name], volumes[name.startswith("moving")])
                for name, source in maps.items()
                if source is not None
            },
            initial=None
            if initial is None
            else read_stored_transform(initial, "initial transform", *identities).transform,
            points=_point_pairs(fixed_points, moving_points, images[0].dimension),
            prior=None if prior is None else read_prior(prior),
            contours=as_contours(structures) if structures else None,
        )
        if fixed_box is not None:
            inputs = replace(inputs, fixed_mask=box_mask(fixed_box))
        outcome = pipeline.register(inputs, resolved, progress)
    warn_of(doubts := (*_check_patients(volumes, resolved), *outcome.doubts))
    return Result(
        images,
        outcome.scans,
        outcome.transform,
        doubts,
        outcome.settings,
        metrics.Checks(
            structures=structures,
            guidance=tuple(inputs.guidance),
            layers=inputs.layers,
            used=outcome.adapted,
            target=metrics.target_of(inputs.fixed_mask, inputs.moving_mask, outcome.transform),
            one_patient=one_patient.evidence(outcome.detail, identities[0].is_same_patient(identities[1])),
        ),
        sources=_files(
            fixed,
            moving,
            initial,
            *maps.values(),
            fixed_points,
            moving_points,
            prior,
            fixed_structures,
            moving_structures,
        ),
        stacks=(volumes[0].stack, volumes[1].stack),
        identity=_identity((fixed, moving), volumes) if identify else {},
    )


def evaluate(
    fixed: ImageSource,
    moving: ImageSource,
    transform: TransformSource | Result,
    *,
    fixed_series: SeriesChoice = None,
    moving_series: SeriesChoice = None,
    fixed_points: PointSource | None = None,
    moving_points: PointSource | None = None,
    fixed_labels: ImageSource | None = None,
    moving_labels: ImageSource | None = None,
    layers: ImageSource | None = None,
    reverse: TransformSource | Result | None = None,
    tolerances: Mapping[str, object] | None = None,
    identify: bool = False,
) -> Result:
    """Checks a transform against points and label maps that did not steer it.

    Args:
        fixed, moving: The two scans, as for `register`.
        transform: From fixed to moving: a result, a transform or field file, or a SimpleITK transform.
        fixed_series, moving_series: In a DICOM export of several series: a number, a UID or part of a description.
        fixed_points, moving_points: Matching points, as files or arrays (n, 3) in LPS millimetres.
        fixed_labels, moving_labels: Segmentations or structure sets, which pair up by name, or label maps, by value.
            The moving ones may be given alone, for their volumes.
        layers: The regions that were free to slide. Folds are counted only within them.
        reverse: The transform from registering the scans the other way round.
        tolerances: In place of the usual ones, as in `{"dice": 0.7, "largest_mm": 4}`; see docs/checking.md.
        identify: Name the patient and the two series in the report.

    Returns:
        A result whose `figures` hold the distances in millimetres, the volumes in millilitres and the Dice
        overlaps.

    Example:
        >>> checked = mrfreg.evaluate("ct.nii.gz", "mr.nii.gz", result, fixed_points="a.csv", moving_points="b.csv")
        >>> checked.figures["landmarks_mm"]["mean"]
    """
    limits = checked_tolerances(tolerances or {})
    volumes, images = _read_pair((fixed, fixed_series), (moving, moving_series))
    identities = volumes[0].identity, volumes[1].identity
    stored, run = read_given(transform, *identities)
    mapping, scans = stored.transform, (prepare(images[0], "fixed"), prepare(images[1], "moving"))
    doubts = [*run.doubts, *_check_patients(volumes, run.settings)]
    if run.settings is None:
        doubts += failure_checks.check_foreign(*scans, mapping)
    checks = metrics.Checks(
        _point_pairs(fixed_points, moving_points, images[0].dimension),
        paired_structures(fixed_labels, moving_labels, volumes, "label map"),
        None if reverse is None else read_given(reverse, *identities[::-1], role="reverse transform")[0].transform,
        run.guidance,
        run.layers if layers is None else read_regions(layers, "map of layers", volumes[0]),
        run.used,
        limits,
        run.target,
        one_patient.evidence_anew(scans, mapping, run.settings, identities[0].is_same_patient(identities[1])),
    )
    sources = _files(
        fixed, moving, transform, fixed_points, moving_points, fixed_labels, moving_labels, layers, reverse
    )
    return Result(
        images, scans, mapping, tuple(dict.fromkeys(doubts)), run.settings, checks, run.verdict, sources,
        (volumes[0].stack, volumes[1].stack), stored.path, _identity((fixed, moving), volumes) if identify else {},
    )  # fmt: skip


def _read_pair(*sources: tuple[ImageSource, SeriesChoice]) -> tuple[tuple[Volume, Volume], tuple[Image, Image]]:
    """As they were stored, and with one value in each voxel."""
    roles = "fixed image", "moving image"
    jit.prepare()
    volumes = side_by_side(read_volume, *((one[0], role, one[1]) for one, role in zip(sources, roles, strict=True)))
    return (volumes[0], volumes[1]), (volumes[0].scalar(roles[0]), volumes[1].scalar(roles[1]))


def _identity(sources: tuple[ImageSource, ImageSource], volumes: tuple[Volume, Volume]) -> dict[str, str]:
    """From the DICOM headers, or else the files' names."""
    names = (Path(source).name if isinstance(source, str | PathLike) else "" for source in sources)
    found = (
        volume.stack.identifying_words if volume.stack else name for volume, name in zip(volumes, names, strict=True)
    )
    return dict(zip(("Fixed scan", "Moving scan"), found, strict=True))


def _check_patients(volumes: tuple[Volume, Volume], settings: Settings | None) -> list[str]:
    is_one_patient = settings is None or settings.subjects == "same"
    return [OTHER_PATIENT] if is_one_patient and volumes[0].identity.is_other_patient(volumes[1].identity) else []


def _files(*sources: object) -> tuple[object, ...]:
    return tuple(split_names(source)[0] for source in sources if isinstance(source, str | PathLike))


def _point_pairs(fixed: PointSource | None, moving: PointSource | None, dimension: int) -> PointPairs | None:
    if fixed is None and moving is None:
        return None
    if fixed is None or moving is None:
        raise InputError("Points come in pairs: give both the fixed and the moving list.")
    return PointPairs(
        read_points(fixed, "fixed point list", dimension).positions,
        read_points(moving, "moving point list", dimension).positions,
    )
