"""Reading one file with pydicom, without letting it quote what it finds."""

import logging
import struct
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from mrfreg.errors import InputError
from mrfreg.runtime.arrays import Array

DAMAGE = (
    OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, NotImplementedError, StopIteration,
    struct.error, zlib.error, BytesLengthException, InvalidDicomError,
)  # fmt: skip
"""What pydicom raises on a file that is cut off or malformed."""
_UNDEFINED_LENGTH = 0xFFFFFFFF
_lock = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """pydicom's warnings and log messages quote the header's values."""
    logger = logging.getLogger("pydicom")
    with _lock, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        finally:
            logger.disabled = was_disabled


@contextmanager
def reading(role: str) -> Iterator[None]:
    """Whatever the block finds missing or malformed is refused as damage."""
    try:
        with quiet():
            yield
    except InputError:
        raise
    except DAMAGE:
        raise damaged(role) from None


def damaged(role: str) -> InputError:
    return InputError(f"The {role} has a DICOM file that is cut off or damaged: export it again.")


def read(path: Path, with_pixels: bool = True) -> Dataset:
    """Call it within `reading`."""
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not with_pixels)
    last = dataset.get_item(max(dataset.keys()))
    if isinstance(last, RawDataElement) and last.length not in (_UNDEFINED_LENGTH, len(last.value or b"")):
        raise EOFError
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
    return dataset


def numbers(dataset: Dataset, keyword: str) -> Array:
    """Empty if the attribute is absent or has no value."""
    value = dataset.get(keyword)
    return np.atleast_1d(np.array(() if value is None or value == "" else value, float))


def number(dataset: Dataset, keyword: str, default: float = 0.0) -> float:
    values = numbers(dataset, keyword)
    return float(values[0]) if values.size else default


def text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip()


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(values: Any) -> list[str]:
    """As DICOM's decimal strings, which hold 16 characters."""
    return [f"{value:z.9g}" for value in np.ravel(values)]


def long_string(value: str) -> str:
    """As DICOM's type LO holds it. A backslash would split it in two."""
    return "".join(letter if letter.isprintable() else " " for letter in value.replace("\\", "/"))[:64]
