"""Optical flow."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from mrfreg.config.settings import FLOW_METHODS
from mrfreg.errors import warn_of
from mrfreg.io import destination
from mrfreg.io.images import ImageSource
from mrfreg.optical_flow.estimate import estimate
from mrfreg.optical_flow.formats import check_picture, coloured, read_frame, write_flo
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Listener, Progress


@dataclass(frozen=True, eq=False)
class FlowResult:
    vectors: Array = field(repr=False)
    """(rows, columns, 2) of (u, v) in pixels: first(x, y) = second(x + u, y + v)."""
    doubts: tuple[str, ...]

    def save(self, path: str | PathLike[str]) -> list[Path]:
        """A .flo file, and beside it the colour-coded .png."""
        files = [Path(path), Path(path).with_suffix(".png")]
        check_picture(files[0])
        with destination.staged(files[0].parent) as scratch:
            write_flo(self.vectors, scratch / files[0].name)
            coloured(self.vectors).save(scratch / files[1].name)
        return files


def flow(
    first: ImageSource | Array, second: ImageSource | Array, *, method: str = FLOW_METHODS[0],
    progress: Listener | None = None,
) -> FlowResult:  # fmt: skip
    """Finds the optical flow between two frames (thesis §4.3).

    Args:
        first, second: Pictures of one size, as files, SimpleITK images or arrays (rows, columns) or (rows, columns,
            3).
        method: "layers", "first-order" or "regular"; see docs/models.md.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        The vectors in pixels, and any doubts.

    Example:
        >>> mrfreg.flow("frame10.png", "frame11.png").save("flow.flo")
    """
    vectors, doubts = estimate(
        read_frame(first, "first frame"), read_frame(second, "second frame"), method, Progress(progress)
    )
    warn_of(doubts)
    return FlowResult(vectors, doubts)
