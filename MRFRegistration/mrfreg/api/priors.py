"""Learning a prior from earlier results."""

import itertools
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from mrfreg.api.provenance import read_given
from mrfreg.api.result import Result
from mrfreg.errors import InputError
from mrfreg.io import destination
from mrfreg.io.images import ImageSource, read_image
from mrfreg.io.priors import write_prior
from mrfreg.io.transforms import TransformSource
from mrfreg.registration.constraints import prior_learning
from mrfreg.registration.preparation import prepare
from mrfreg.transforms.transform import Transform


def learn_prior(
    fixed: ImageSource,
    examples: Sequence[TransformSource | Result],
    output: str | PathLike[str],
    *,
    grid_spacing_mm: float | None = None,
) -> Path:
    """Learns how a fixed scan usually deforms (thesis §4.1.4).

    Args:
        fixed: The scan that all the examples were registered to.
        examples: From 3 to 1000 deformable results, transform files or SimpleITK transforms. None may be doubtful.
        output: The `.npz` file to write.
        grid_spacing_mm: Between the prior's control points. By default a sixteenth of a volume's side.

    Returns:
        The path of the file, for `register(prior=...)`.

    Example:
        >>> mrfreg.learn_prior("exhale.nrrd", ["1/transform.h5", "2/transform.h5", "3/transform.h5"], "prior.npz")
    """
    path = Path(output)
    destination.check(path.parent, [path.name], [fixed, *examples])

    def sound(number: int, example: TransformSource | Result) -> Transform:
        stored, run = read_given(example)
        if doubts := run.doubts_and_rejection:
            raise InputError(f"Example {number} is doubtful, so leave it out: {doubts[0]}")
        return stored.transform

    scan = prepare(read_image(fixed, "fixed image"), "fixed")
    write_prior(prior_learning.learn(scan, map(sound, itertools.count(1), examples), grid_spacing_mm), path)
    return path
