"""Notices cut-off files in the formats whose readers would pad them without a word."""

import gzip
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk


def is_whole(path: Path, header: sitk.ImageFileReader) -> bool:
    name = path.name.lower()
    try:
        if name.endswith((".nii", ".nii.gz")):
            bits = np.prod(header.GetSize(), dtype=float) * int(header.GetMetaData("bitpix"))
            return _holds(path, int(float(header.GetMetaData("vox_offset")) + bits / 8))
        if name.endswith((".jpg", ".jpeg")):
            from PIL import Image

            with Image.open(path) as picture:
                picture.load()
    except (OSError, EOFError, zlib.error):
        return False
    return True


def _holds(path: Path, size: int) -> bool:
    if path.suffix.lower() != ".gz":
        return path.stat().st_size >= size
    with gzip.open(path) as stream:
        return stream.seek(0, 2) >= size
