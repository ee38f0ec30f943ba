"""Scores every shift under each of many rotations, by adding up maps of where each edge direction occurs.

The target's edges are turned into one int8 map for each of a few directions. A rotated probe edge then votes for all
shifts at once by adding one such map, displaced, to the tally: a contiguous sum with no interpolation. Unrelated
and missing regions vote zero on average, so neither a small overlap nor a large one is favoured for its own sake.
"""

import numpy as np

from mrfreg.image.grid import map_points
from mrfreg.image.scan import Scan
from mrfreg.registration.linear import edge_agreement, motions
from mrfreg.registration.linear.samples import scatter
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.jit import kernel
from mrfreg.runtime.parallel import run_slabs
from mrfreg.runtime.progress import Progress

_VOTERS = 320
_FINALISTS = 500
"""Of many rotations, a quarter of the voters choose this many for all of them to vote on."""
_FULL_VOTE = 36
"""Small enough for four votes to add up within an int8."""


def spread_rotations(count: int) -> Array:
    """Rotation matrices that cover all orientations evenly: a super-Fibonacci spiral of quaternions (Alexa 2022)."""
    index = np.arange(count) + 0.5
    near, far = np.sqrt(index / count), np.sqrt(1 - index / count)
    alpha, beta = 2 * np.pi * index / np.sqrt(2), 2 * np.pi * index / 1.533751168755204
    w, vector = near * np.sin(alpha), np.stack([near * np.cos(alpha), far * np.sin(beta), far * np.cos(beta)], 1)
    cross = np.cross(np.eye(3), vector[:, None])
    return np.asarray(np.eye(3) + 2 * w[:, None, None] * cross + 2 * cross @ cross)


def best_shifts(
    probe: Scan, target: Scan, rotations: Array, voxel_mm: float, progress: Progress
) -> tuple[Array, Array]:
    """For each promising rotation, the pose from probe to target that gets most votes, and their number."""
    points, normals = _voters(probe, voxel_mm)
    centre = probe.anatomy_points.mean(0)
    reach = int(np.linalg.norm(points - centre, axis=1).max() / voxel_mm) + 2
    region = target.anatomy_box.respaced(voxel_mm)
    region = region.padded(2 * region.non_singleton_axes)
    directions = _directions(motions.plane_or_space(target.grid))
    slopes = edge_agreement.gradients(
        target.level(voxel_mm), region.points().reshape(-1, 3), motions.plane_or_space(target.grid), voxel_mm
    )
    inside = edge_agreement.gradients(
        target.level(voxel_mm), scatter(target, 4000), motions.plane_or_space(target.grid), voxel_mm
    )
    soft = edge_agreement.softened(slopes, edge_agreement.typical_contrast(inside)).astype(np.float32)
    match = np.square(np.square(directions.astype(np.float32) @ soft.T))
    match /= np.maximum((soft**2).sum(1), 1e-6)
    maps = np.rint(_FULL_VOTE * (match - match.mean(0))).astype(np.int8).reshape(-1, *region.shape)
    margin = np.ceil(reach * voxel_mm / region.spacing_mm).astype(int) * region.non_singleton_axes
    maps = np.pad(maps, ((0, 0), (0, 0), (margin[1] + 1,) * 2, (0, margin[2])))

    layout = maps.reshape(*maps.shape[:2], -1), *region.shape[1:], maps.shape[3]

    def tally(turns: Array, voters: slice, progress: Progress) -> tuple[Array, Array]:
        winners, votes = np.empty((2, len(turns)), np.int64)
        arrays = (points - centre)[voters], normals[voters], directions.T.astype(np.float32)
        arguments = *layout, *map(np.ascontiguousarray, arrays)
        for first in range(0, len(turns), 1024):
            progress.report(first / len(turns))
            part = slice(first, first + 1024)
            to_index = region.inverse[:3, :3] @ turns[part]
            run_slabs(_vote, len(to_index), turns[part], to_index, *arguments, winners[part], votes[part])
        return winners, votes

    if len(rotations) > 2 * _FINALISTS:
        first_votes = tally(rotations, slice(None, None, 4), progress.part(0, 0.5))[1]
        rotations = rotations[np.sort(np.argsort(-first_votes, kind="stable")[:_FINALISTS])]
    winners, votes = tally(rotations, slice(None), progress.part(0.5, 1))
    index = np.stack(np.unravel_index(winners, (*region.shape[:2], maps.shape[3])), 1)
    poses = np.tile(np.eye(4), (len(rotations), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations, map_points(region.matrix, index) - rotations @ centre
    return poses, votes


def _voters(probe: Scan, voxel_mm: float) -> tuple[Array, Array]:
    """Points spread over the probe's edges, and the unit normal at each."""
    points = scatter(probe, 20 * _VOTERS)
    slopes = edge_agreement.gradients(probe.level(voxel_mm), points, motions.plane_or_space(probe.grid), voxel_mm)
    strength = np.cumsum(
        (edge_agreement.softened(slopes, edge_agreement.typical_contrast(slopes)) ** 2).sum(1) ** 2 + 1e-12
    )
    chosen = np.searchsorted(strength, (np.arange(_VOTERS) + 0.5) / _VOTERS * strength[-1])
    return points[chosen], edge_agreement.softened(slopes[chosen], 1e-12)


def _directions(span: Array) -> Array:
    """Unit vectors over half a circle or half a sphere: an edge's sign differs between modalities."""
    if len(span) == 2:
        angle = np.pi * np.arange(16) / 16
        return np.asarray(np.stack([np.cos(angle), np.sin(angle)], 1) @ span)
    height, angle = (np.arange(48) + 0.5) / 48, np.pi * (3 - np.sqrt(5)) * np.arange(48)
    return np.stack([np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height], 1)


@kernel
def _vote(
    start: int, stop: int, rotations: Array, to_index: Array, maps: Array, height: int, width: int, stride: int,
    points: Array, normals: Array, directions: Array, winners: Array, votes: Array,
) -> None:  # fmt: skip
    """Rows of a map are `stride` long, with zeros between them, so one flat sum covers a whole slice of shifts."""
    depth, area = maps.shape[1], height * stride
    first = (maps.shape[2] - area) // 2
    tally, turned = np.empty(area, np.int16), np.empty((2, 3))
    channel, slices, offsets, ballots = np.empty((4, len(points)), np.int64)
    flat = maps.reshape(-1)
    for pose in range(start, stop):
        for voter in range(len(points)):
            for row in range(3):
                turned[0, row] = turned[1, row] = 0
                for column in range(3):
                    turned[0, row] += to_index[pose, row, column] * points[voter, column]
                    turned[1, row] += rotations[pose, row, column] * normals[voter, column]
            slices[voter] = np.rint(turned[0, 0])
            offsets[voter] = first + np.rint(turned[0, 1]) * stride + np.rint(turned[0, 2])
            closest = -1.0
            for n in range(directions.shape[1]):
                cosine = abs(
                    turned[1, 0] * directions[0, n] + turned[1, 1] * directions[1, n] + turned[1, 2] * directions[2, n]
                )
                if cosine > closest:
                    closest, channel[voter] = cosine, n
        votes[pose] = -(2**30)
        for z in range(depth):
            for n in range(area):
                tally[n] = 0
            count = 0
            for voter in range(len(points)):
                if 0 <= z + slices[voter] < depth:
                    ballots[count] = (channel[voter] * depth + z + slices[voter]) * maps.shape[2] + offsets[voter]
                    count += 1
            for first_of_four in range(0, count - 3, 4):
                a, b = flat[ballots[first_of_four] :], flat[ballots[first_of_four + 1] :]
                c, d = flat[ballots[first_of_four + 2] :], flat[ballots[first_of_four + 3] :]
                for n in range(area):
                    tally[n] += np.int8(a[n] + b[n] + c[n] + d[n])
            most = np.int16(-(2**15))
            for n in range(area):
                most = max(most, tally[n])
            for n in range(area if most > votes[pose] else 0):
                if tally[n] > votes[pose] and n % stride < width:
                    votes[pose], winners[pose] = tally[n], z * area + n
