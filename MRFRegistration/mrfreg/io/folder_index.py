"""The JSON file that gives a saved folder its format and version."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mrfreg import __version__
from mrfreg.errors import InputError
from mrfreg.io.text import read_json
from mrfreg.transforms.transform import Transform

VERSIONS = {"group": 1, "atlas": 1, "sequence": 1, "batch": 1, "radiographs": 1}


def write_index(folder: Path, kind: str, content: dict[str, Any]) -> None:
    head = {"format": f"mrfreg-{kind}", "format_version": VERSIONS[kind], "version": __version__}
    (folder / f"{kind}.json").write_text(json.dumps(head | content, indent=2) + "\n", "utf-8")


def doubtful(transforms: Iterable[Transform], doubts: Iterable[Sequence[str]]) -> dict[str, Sequence[str]]:
    """For an index's "doubtful": the doubts by each transform's digest, so that they follow it into other commands."""
    return {transform.digest(): reasons for transform, reasons in zip(transforms, doubts, strict=True) if reasons}


def doubts_about(path: Path, transform: Transform) -> tuple[str, ...]:
    """What the index of the folder that a transform file was saved in says of it."""
    folder = path.absolute().parent
    for home, kind in ((folder, "radiographs"), (folder.parent, "group"), (folder.parent, "sequence")):
        if (home / f"{kind}.json").is_file() and (home == folder or folder.name == "transforms"):
            with reading_index(home, kind) as index:
                return tuple(index["doubtful"].get(transform.digest(), ()))
    return ()


@contextmanager
def reading_index(folder: Path, kind: str) -> Iterator[Any]:
    """The content. Whatever the block then finds missing or malformed in it is refused as damage."""
    if not (path := folder / f"{kind}.json").is_file():
        raise InputError(f"This is not a saved {kind}, since it has no {path.name}: {folder}")
    content = read_json(path, f"{kind}'s index")
    try:
        if content["format_version"] != VERSIONS[kind]:
            raise InputError(f"The {kind} has format version {content['format_version']!r}: it needs a newer release.")
        yield content
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(f"The {kind}'s index is damaged: {path}") from None
