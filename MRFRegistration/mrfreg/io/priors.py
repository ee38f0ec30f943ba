"""Prior files: a .npz archive of plain arrays, read without pickle."""

import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid
from mrfreg.io import destination
from mrfreg.registration.constraints.prior import Prior
from mrfreg.runtime.arrays import Array

FORMAT, FORMAT_VERSION = "mrfreg-prior", 1
_MOST_BYTES = 500_000_000
_GRIDS = ("reference", "nodes")
_ARRAYS = ("shares", "means", "covariances", "modes", "clusters", "edges", "variances")


def write_prior(prior: Prior, path: Path) -> None:
    arrays: dict[str, Any] = {"format": FORMAT, "format_version": FORMAT_VERSION}
    for name in _GRIDS:
        arrays |= {f"{name}_shape": getattr(prior, name).shape, f"{name}_matrix": getattr(prior, name).matrix}
    with destination.staged(path.parent) as scratch, (scratch / path.name).open("wb") as stream:
        np.savez_compressed(stream, **arrays, **{name: getattr(prior, name) for name in _ARRAYS})


def read_prior(source: str | PathLike[str]) -> Prior:
    if not (path := Path(source)).is_file():
        raise InputError(f"The prior does not exist: {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise InputError(f"The prior is past the limit of {_MOST_BYTES // 10**6} MB: {path}")
        with np.load(path, allow_pickle=False) as stored:
            if stored["format"] == FORMAT and stored["format_version"] != FORMAT_VERSION:
                raise InputError(f"The prior has format version {stored['format_version']}: it needs a newer release.")
            grids = [Grid(tuple(map(int, stored[f"{name}_shape"])), stored[f"{name}_matrix"]) for name in _GRIDS]
            prior = Prior(grids[0], grids[1], *(stored[name] for name in _ARRAYS))
            if stored["format"] == FORMAT and _is_sound(prior):
                return prior
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, InputError):
            raise
    raise InputError(f"The prior is damaged, or is not a file from `mrfreg prior`: {path}")


def _is_sound(prior: Prior) -> bool:
    """The kernels trust their indices."""
    count, links, components = int(np.prod(prior.nodes.shape)), len(prior.edges), prior.shares.shape[-1:]
    each = (count, *components)
    shapes = (
        each,
        (*each, 3),
        (*each, 3, 3),
        (len(prior.modes), count, 3),
        (count,),
        (links, 2),
        (links,),
        (4, 4),
        (4, 4),
    )
    arrays: list[Array] = [*(getattr(prior, name) for name in _ARRAYS), prior.nodes.matrix, prior.reference.matrix]
    return (
        all(array.shape == shape and np.isfinite(array).all() for array, shape in zip(arrays, shapes, strict=True))
        and len(prior.nodes.shape) == len(prior.reference.shape) == 3
        and prior.edges.dtype.kind == "i"
        and bool((np.diff(prior.edges, prepend=-1, append=count) > 0).all())
        and bool((prior.variances > 0).all() and (prior.shares >= 0).all() and prior.modes.any((1, 2)).all())
        and bool((np.linalg.eigvalsh(prior.covariances) > 0).all())
    )
