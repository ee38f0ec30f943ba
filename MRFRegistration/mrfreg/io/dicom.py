"""A folder of DICOM slices, with each slice where its own header puts it.

SimpleITK's series reader assumes even steps at right angles to the slices, which is wrong for tilted or unevenly
spaced CT. So pydicom reads the geometry, and SimpleITK only decodes each file.
"""

import struct
import warnings
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.misc import is_dicom

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image
from mrfreg.io.image_file import LUMINANCE, check_size, read_file
from mrfreg.io.itk_paths import itk_path
from mrfreg.runtime.arrays import Array

MOST_FILES = 20_000
_TOLERANCE_MM = 0.05


@dataclass(frozen=True, eq=False)
class _Slice:
    path: Path
    header: pydicom.Dataset

    def numbers(self, keyword: str) -> Array:
        return np.array(self.header.get(keyword) or (), float)


def read_folder(folder: Path, role: str) -> Image | sitk.Image:
    """A series of slices; or, for a single file of many frames, whatever SimpleITK makes of it."""
    slices = _one_series(folder, role)
    if len(slices) == 1 and int(slices[0].header.get("NumberOfFrames") or 1) > 1:
        return read_file(slices[0].path, role)
    layouts = [
        [one.numbers(key) for key in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")]
        for one in slices
    ]
    if any([part.size for part in layout] != [3, 6, 2] for layout in layouts):
        raise InputError(f"The {role} has DICOM files that do not say where their slice lies.")
    positions, orientations, spacings = map(np.array, zip(*layouts, strict=True))
    sizes = {(one.header.Rows, one.header.Columns) for one in slices}
    if len(sizes) > 1 or np.ptp(orientations, axis=0).max() > 2e-4 or np.ptp(spacings, axis=0).max() > 1e-4:
        raise InputError(
            f"The {role} has slices of different sizes or orientations, such as a localiser: remove those."
        )
    along_row, down_column = orientations[0].reshape(2, 3)
    normal = np.cross(along_row, down_column)
    order = np.argsort(positions @ normal)
    slices, positions = [slices[n] for n in order], positions[order]
    if len(slices) > 1:
        origin, step, planes = _lattice(positions, normal, role)
    else:
        origin, planes = positions[0], np.zeros(1, int)
        step = normal * float(slices[0].header.get("SliceThickness") or 1)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([step, spacings[0, 0] * down_column, spacings[0, 1] * along_row, origin])
    grid = Grid((int(planes[-1]) + 1, *sizes.pop()), matrix)
    check_size(int(np.prod(grid.shape, dtype=float)), role)
    return Image(_stacked([_pixels(one, role) for one in slices], planes), grid)


def _one_series(folder: Path, role: str) -> list[_Slice]:
    files = sorted(islice((path for path in folder.rglob("*") if path.is_file()), MOST_FILES + 1))
    if len(files) > MOST_FILES:
        raise InputError(f"The {role} is a folder of more than {MOST_FILES:,} files: name the one series' own folder.")
    series: dict[str, dict[str, _Slice]] = defaultdict(dict)
    for path in files:
        if (not is_dicom(path) and path.suffix.lower() != ".dcm") or path.name.startswith("."):
            continue
        header = _header(path, role)
        if "Rows" in header and "DoseUnits" not in header:
            series[str(header.get("SeriesInstanceUID"))][str(header.get("SOPInstanceUID", path))] = _Slice(path, header)
    stacks = [list(slices.values()) for slices in series.values()]
    if not stacks:
        raise InputError(f"The {role} is a folder with no DICOM images: {folder}")
    if len(stacks) > 1:  # descriptions are free text, which may name the patient
        listed = "; ".join(
            f"number {one[0].header.get('SeriesNumber', '?')}, {one[0].header.get('Modality', '?')}, {len(one)} files"
            for one in stacks
        )
        raise InputError(
            f"The {role} is a folder of {len(stacks)} DICOM series ({listed}): "
            "put the one you want in a folder by itself."
        )
    return stacks[0]


def _header(path: Path, role: str) -> pydicom.Dataset:
    damaged = InputError(f"The {role} has a DICOM file that is cut off or damaged: {path}")
    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the header's values
            header = pydicom.dcmread(path, defer_size=1024, force=True)
            kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
            if kind is None or ("Image Storage" in kind.name and "PixelData" not in header):
                raise damaged
    except (OSError, EOFError, ValueError, KeyError, struct.error, pydicom.errors.BytesLengthException) as error:
        raise damaged from error
    return header


def _lattice(positions: Array, normal: Array, role: str) -> tuple[Array, Array, Array]:
    """The origin and the longest even step that put a plane on every slice, and each slice's plane."""
    if np.diff(positions @ normal).min() < 0.01:
        raise InputError(
            f"The {role} has several images at one position, such as phases or echoes: keep just one of them."
        )
    direction = (positions[-1] - positions[0]) / np.linalg.norm(positions[-1] - positions[0])
    distances = (positions - positions[0]) @ direction
    if np.abs(positions - positions[0] - np.outer(distances, direction)).max() > 2 * _TOLERANCE_MM:
        raise InputError(f"The {role} has slices that do not lie along one line: keep just one stack of them.")
    gaps = np.diff(distances)
    if gaps.max() > max(15, 4 * np.percentile(gaps, 75)):
        raise InputError(f"The {role} has a gap of {gaps.max():.0f} mm between two slices: some files are missing.")
    count = len(positions) - 1
    while True:
        planes = np.rint(distances / distances[-1] * count)
        step, start = np.polyfit(planes, distances, 1)
        if np.diff(planes).min() > 0 and np.abs(start + step * planes - distances).max() < 1.9 * _TOLERANCE_MM:
            return positions[0] + start * direction, step * direction, planes.astype(int)
        count += 1


def _pixels(one: _Slice, role: str) -> Array:
    with itk_path(one.path, f"The {role} has a DICOM file that is cut off or damaged: {one.path}") as name:
        values = sitk.GetArrayFromImage(sitk.ReadImage(name, imageIO="GDCMImageIO"))[0]
    return np.asarray(values if values.ndim == 2 else values[..., :3] @ np.array(LUMINANCE, np.float32))


def _stacked(pixels: list[Array], planes: Array) -> Array:
    """Each slice on its plane, unchanged, and linear blends on any planes between."""
    values = np.empty((planes[-1] + 1, *pixels[0].shape), np.result_type(*{plane.dtype for plane in pixels}))
    values[planes[-1]] = pixels[-1]
    for low, high, below, above in zip(planes, planes[1:], pixels, pixels[1:], strict=False):
        values[low] = below
        for plane in range(low + 1, high):
            blend = below + (above.astype(np.float32) - below) * np.float32((plane - low) / (high - low))
            values[plane] = blend if values.dtype.kind == "f" else np.rint(blend)
    return values
