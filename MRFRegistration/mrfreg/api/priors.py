"""Learning a prior from earlier results."""

import itertools
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from mrfreg.api.runs import mapping_of, run_behind
from mrfreg.applications import learning
from mrfreg.errors import InputError
from mrfreg.geometry.preparation import prepare
from mrfreg.geometry.transform import Transform
from mrfreg.io import destination
from mrfreg.io.images import ImageSource, read_image
from mrfreg.io.priors import write_prior
from mrfreg.io.transforms import TransformSource
from mrfreg.result import Result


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
        mapping = mapping_of(example)
        if (run := run_behind(example, mapping)) and run.doubts:
            raise InputError(f"Example {number} is doubtful, so leave it out: {run.doubts[0]}")
        return mapping

    scan = prepare(read_image(fixed, "fixed image"), "fixed")
    write_prior(learning.learn(scan, map(sound, itertools.count(1), examples), grid_spacing_mm), path)
    return path
