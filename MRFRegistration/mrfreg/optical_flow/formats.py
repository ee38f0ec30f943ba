"""Frames in, and flow out as a Middlebury .flo file and in its colour code (Baker et al. 2011)."""

from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image as Picture

from mrfreg.errors import InputError
from mrfreg.io.images import ImageSource, read_volume
from mrfreg.runtime.arrays import Array

_HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
_HUE_STOPS = np.cumsum([0, 15, 6, 4, 11, 13, 6]) / 55


def read_frame(source: ImageSource | Array, role: str) -> Array:
    """Float32 (rows, columns, 3), whatever pixel size the file states."""
    if isinstance(source, str | PathLike | sitk.Image):
        channels = read_volume(source, role).channels
        source = np.stack([channel.values for channel in channels], -1)
        source = source[0] if len(source) == 1 else source
    values = np.atleast_3d(np.asarray(source, np.float32))
    if values.ndim != 3 or values.shape[2] > 4 or not np.isfinite(values).all():
        raise InputError(f"The {role} must be a 2D picture, grey or in colour, with a number in every pixel.")
    return values[..., :3] if values.shape[2] > 2 else values[..., :1].repeat(3, 2)


def check_picture(path: Path) -> None:
    """The picture beside a .flo file may replace only that of an earlier one."""
    if path.with_suffix(".png").exists() and not path.exists():
        raise InputError(f"The flow's picture would overwrite {path.with_suffix('.png')}: choose another name.")


def write_flo(flow: Array, path: Path) -> None:
    path.write_bytes(b"PIEH" + np.array(flow.shape[1::-1], "<i4").tobytes() + flow.astype("<f4").tobytes())


def coloured(flow: Array) -> Picture.Image:
    """Hue is direction, with red to the right and yellow down. Saturation is speed, as a share of the fastest."""
    speed, turn = np.linalg.norm(flow, axis=-1, keepdims=True), np.arctan2(flow[..., 1], flow[..., 0]) / (2 * np.pi) % 1
    hue = np.stack([np.interp(turn, _HUE_STOPS, channel) for channel in _HUES.T], -1)
    return Picture.fromarray(np.rint(255 * (1 - speed / max(speed.max(), 1e-6) * (1 - hue))).astype(np.uint8))
