"""Whether fine detail of one scan is found again in the other, as it is only within one body.

Two people share their outline and their organs, but not their sulci, vessels or marrow. So small blocks of the fixed
scan are slid over the aligned moving scan. Where the detail is the same, one shift fits far better than any other.
"""

import itertools
from enum import Enum, auto

import numpy as np

from mrfreg.image.box_filter import box_mean
from mrfreg.image.scan import Scan
from mrfreg.registration.deformable.comparison import Comparison
from mrfreg.registration.deformable.pair import Pair
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.parallel import run_slabs, side_by_side
from mrfreg.transforms.transform import Transform

_VOXEL_MM, _LEAST_VOXELS_ACROSS, _MOST_MM_ACROSS = 2.0, 64, 300.0
_BLOCK_VOXELS, _SHIFT_VOXELS, _PEAK_VOXELS = 7, 5, 2.4
"""The radii of a block, of its search, and of what counts as one peak."""
_FIRST_BLOCKS, _BLOCKS, _PERCENTILE = 48, 150, 90
"""Much of a body is featureless or has moved, so the best tenth of the blocks decides."""
_CHANCE, _CHANCE_ONCE_BENT = 0.05, 0.13
"""The lead that two people's scans mostly stay below, in a pose and after a deformation that was fitted to them."""
_THICKEST_MM, _COARSEST_MM, _LEAST_ML = 6.1, 2.5, 1000
_LEAST_SHARPNESS, _LEAST_SIGNAL = 2.0, 0.45
"""PET and SPECT reach a sharpness of 1.5. At that signal, about half of the detail is noise."""


class Detail(Enum):
    SHARED = auto()
    UNDECIDED = auto()
    UNLIKE = auto()
    """Each scan by itself shows fine detail, and none of it matches."""


def shared_detail(fixed: Scan, moving: Scan, transform: Transform, is_one_modality: bool) -> Detail:
    """For two volumes. Only two CTs or two MRs must share their detail: one limb's CT and MR often share none."""
    pair = Pair(fixed, moving, transform.matrix)
    voxel_mm = min(_VOXEL_MM, min(fixed.size_mm, moving.size_mm) / _LEAST_VOXELS_ACROSS)
    both = Comparison.of(pair, transform.deformation, voxel_mm, _MOST_MM_ACROSS)
    inner = both.usable & ~both.grown(~both.usable, 1)
    if not (tissue := inner & both.grown(both.tissue, 1)).any():
        return Detail.UNDECIDED
    chance = _CHANCE_ONCE_BENT if transform.deformation else _CHANCE
    if (lead := _lead(both, tissue, _FIRST_BLOCKS)) > 2 * chance:
        return Detail.SHARED
    if lead > 1.5 * chance or not is_one_modality:
        return Detail.UNDECIDED
    could_have_matched = tissue.sum() * both.grid.spacing_mm.prod() > 1000 * _LEAST_ML and all(
        _is_fine(scan) and _shows_detail(both, values, inner, tissue)
        for scan, values in ((fixed, both.fixed), (moving, both.moving))
    )
    return Detail.UNLIKE if could_have_matched and _lead(both, tissue, _BLOCKS) < chance else Detail.UNDECIDED


def _lead(both: Comparison, tissue: Array, count: int) -> float:
    """Over `count` blocks that lie mostly in the tissue."""
    radii, reach = np.array(both.radii(_BLOCK_VOXELS)), np.array(both.radii(_SHIFT_VOXELS))
    weights = tissue.astype(np.float32)
    filled, near = box_mean(weights, radii), np.maximum(box_mean(weights, both.radii(3)), np.float32(1e-3))
    centres = np.random.default_rng(0).choice(np.flatnonzero(tissue & (filled > 0.7 * filled[tissue].max())), count)

    def edges_around(values: Array, margin: Array) -> Array:
        """An edge is the outer product of its normal, which has no sign.

        Its local mean is removed, since a smooth surface such as the skin fits anybody's.
        """
        normals = both.detail_normals(values, tissue)
        pieces, edges = np.empty((count, 6, *2 * margin + 1), np.float32), np.zeros(tissue.shape, np.float32)
        padded = np.pad(edges, np.c_[margin, margin])
        within = padded[*(slice(first, first + size) for first, size in zip(margin, tissue.shape, strict=True))]
        windows = np.lib.stride_tricks.sliding_window_view(padded, pieces.shape[2:])
        for part, (i, j) in enumerate(itertools.combinations_with_replacement(range(3), 2)):
            edges[tissue] = normals[i] * normals[j] * (1 if i == j else 2**0.5)
            np.multiply(edges - box_mean(edges, both.radii(3)) / near, weights, out=within)
            pieces[:, part] = windows[np.unravel_index(centres, tissue.shape)]
        return pieces

    blocks, patches = side_by_side(edges_around, (both.fixed, radii), (both.moving, radii + reach))
    return float(np.percentile(_leads(both, blocks, patches), _PERCENTILE))


def _leads(both: Comparison, blocks: Array, patches: Array) -> Array:
    """By how much each block (6, z, y, x) correlates better at its best place in its patch than at the next peak."""
    shape, axes, leads = patches.shape[2:], (-3, -2, -1), np.zeros(len(blocks))
    shifts = np.argwhere(np.ones(np.array(shape) - blocks.shape[2:] + 1))
    shifts_mm = shifts * both.grid.spacing_mm

    def match(start: int, stop: int) -> None:
        for n in range(start, stop):
            block, patch = blocks[n], patches[n]
            spectrum = (np.fft.rfftn(block, shape, axes).conj() * np.fft.rfftn(patch, shape, axes)).sum(0)
            sums = np.fft.irfftn(spectrum, shape, axes)[tuple(shifts.T)]
            is_apart = np.linalg.norm(shifts_mm - shifts_mm[sums.argmax()], axis=1) > _PEAK_VOXELS * both.voxel_mm
            most = block.size * np.sqrt(np.mean(block**2) * np.mean(patch**2))
            leads[n] = (sums.max() - sums[is_apart].max(initial=0)) / max(most, 1e-6)

    run_slabs(match, len(blocks))
    return leads


def _is_fine(scan: Scan) -> bool:
    _, in_plane_mm, between_slices_mm = np.sort(scan.grid.spacing_mm)
    return bool(in_plane_mm <= _COARSEST_MM and between_slices_mm <= _THICKEST_MM)


def _shows_detail(both: Comparison, values: Array, inner: Array, tissue: Array) -> bool:
    """Its strong edges are much steeper than a blur leaves them, and neighbouring voxels agree on its detail."""
    blurred = box_mean(values, both.radii(2))
    detail, sharpness, signal = (values - blurred) * tissue, [], []
    for axis in np.argsort(both.grid.spacing_mm.round(2), kind="stable")[:2].tolist():
        steep, gentle = (np.percentile(np.abs(one - np.roll(one, 1, axis))[inner], 98) for one in (values, blurred))
        sharpness.append(steep / max(gentle, 1e-9))
        signal.append((detail * np.roll(detail, 1, axis)).sum() / max((detail**2).sum(), 1e-9))
    return bool(max(sharpness) > _LEAST_SHARPNESS and min(signal) > _LEAST_SIGNAL)
