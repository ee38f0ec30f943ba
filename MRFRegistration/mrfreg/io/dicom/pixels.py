"""The voxels of a stack, in their real units."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import iter_pixels

from mrfreg.errors import InputError, notify
from mrfreg.image.grid import Image
from mrfreg.image.kinds import KIND_OF_MODALITY, Kind, kind_of_values
from mrfreg.io.dicom import datasets
from mrfreg.io.dicom.frames import Frame
from mrfreg.io.dicom.stacks import Stack
from mrfreg.io.limits import check_size
from mrfreg.runtime.arrays import Array


def read_stack(stack: Stack, role: str) -> Image:
    """Colour has a last axis."""
    check_size(int(np.prod(stack.grid.shape, dtype=float)), role)
    with datasets.reading(role):
        stored = dict(_stored(stack.frames, role))
        modality, units = datasets.text(stack.header, "Modality"), datasets.text(stack.header, "DoseUnits")
    dtype = _real_type(stack.frames, stored)
    values = np.empty((stack.grid.shape[0], *stored[stack.frames[0]].shape), dtype)
    for frame, plane in zip(stack.frames, stack.planes, strict=True):
        pixels = stored.pop(frame)
        values[plane] = pixels if (frame.slope, frame.intercept) == (1, 0) else pixels * frame.slope + frame.intercept
    _fill_between(values, stack.planes)
    if (skipped := _skipped_slices(stack)) and modality != "RTDOSE":
        notify(f"The {role} seems to lack {skipped} of its slices, which are blended from their neighbours.")
    if modality == "RTDOSE" and units != "GY":
        notify(f"The {role} is a relative dose, not one in Gy.")
    kind = Kind.QUANTITY if values.ndim == 4 else KIND_OF_MODALITY.get(modality) or kind_of_values(values)
    return Image(values, stack.grid, kind=kind)


def _stored(frames: Sequence[Frame], role: str) -> Iterator[tuple[Frame, Array]]:
    in_file: dict[Path, list[Frame]] = defaultdict(list)
    for frame in frames:
        in_file[frame.path].append(frame)
    for path, own in in_file.items():
        dataset = datasets.read(path)
        is_in_colour = dataset.PhotometricInterpretation == "PALETTE COLOR" and dataset.get("Modality") != "NM"
        for frame, pixels in pixels_of(dataset, own, role):
            pixels = apply_color_lut(pixels, dataset) if is_in_colour else pixels
            yield frame, apply_modality_lut(pixels, dataset) if dataset.get("ModalityLUTSequence") else pixels


def pixels_of(dataset: Dataset, frames: Sequence[Frame], role: str) -> Iterator[tuple[Frame, Array]]:
    """As they are stored. Call it within `datasets.reading`."""
    if dataset.BitsAllocated == 1 and not dataset.file_meta.TransferSyntaxUID.is_compressed:
        # pydicom 3.0 loses its place in frames that do not start on a byte.
        packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
        for frame in frames:
            first, skipped = divmod(frame.index * size, 8)
            bits = np.unpackbits(packed[first : first + size // 8 + 2], bitorder="little")
            yield frame, bits[skipped : skipped + size].reshape(frame.shape)
        return
    try:
        yield from zip(frames, iter_pixels(dataset, indices=[frame.index for frame in frames]), strict=True)
    except (RuntimeError, NotImplementedError):
        raise InputError(
            f"The {role} has pixels that cannot be decoded ({dataset.file_meta.TransferSyntaxUID.name}): "
            "export it again, uncompressed."
        ) from None


def _real_type(frames: Sequence[Frame], stored: dict[Frame, Array]) -> np.dtype:
    """The stored type if nothing is scaled. Otherwise int16 or int32 while the values are whole, and else float32."""
    dtype = np.result_type(*{pixels.dtype for pixels in stored.values()})
    scales = np.array([(frame.slope, frame.intercept) for frame in frames])
    if (scales == (1, 0)).all():
        return dtype
    if dtype.kind == "f" or dtype.itemsize > 2 or (scales != np.rint(scales)).any():
        return np.dtype(np.float32)
    ends = np.array([(stored[frame].min(), stored[frame].max()) for frame in frames]) * scales[:, :1] + scales[:, 1:]
    return np.dtype(
        next(
            (
                one
                for one in (np.int16, np.int32)
                if np.iinfo(one).min <= ends.min() and ends.max() <= np.iinfo(one).max
            ),
            np.float32,
        )
    )


def _fill_between(values: Array, planes: Array) -> None:
    for low, high in itertools.pairwise(planes):
        for plane in range(low + 1, high):
            blend = values[low] + (values[high].astype(float) - values[low]) * ((plane - low) / (high - low))
            values[plane] = blend if values.dtype.kind == "f" else np.rint(blend)


def _skipped_slices(stack: Stack) -> int:
    """A step that is a multiple of the one before and after it. A scanner that changes its step keeps the new one."""
    steps = np.diff(stack.planes)
    if len(steps) < 2:
        return 0
    beside = np.maximum(np.append(steps[1:], 0), np.append(0, steps[:-1]))
    return int((steps // beside - 1)[steps % beside == 0].sum())
