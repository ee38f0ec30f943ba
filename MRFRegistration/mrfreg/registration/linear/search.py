"""Finds poses worth starting from: edges vote over all poses, mutual information refines the best, both rank them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfreg.image.grid import map_points
from mrfreg.image.scan import Scan
from mrfreg.measures._information import entropies, pose_histograms
from mrfreg.measures.mi import MutualInformation
from mrfreg.registration.linear import motions, voting
from mrfreg.registration.linear.edge_agreement import EdgeAgreement
from mrfreg.registration.linear.samples import Samples, bulk_ratio, scatter
from mrfreg.runtime.arrays import Array
from mrfreg.runtime.progress import Progress

RIVAL_VOXELS = 2.5
"""Poses further apart than this many of the search's voxels are different answers."""
NEAR_TIE = 0.87
"""On unrelated scans the best rival has more than this share of the winner's merit, and on true pairs less."""
CLEAR_AGREEMENT = 0.42
"""CT and MR reach an edge agreement of about 0.6, PET and MR 0.3, ultrasound and MR 0.15."""
LUCK = 0.03
"""About the agreement that refining gains on unrelated scans that overlap wholly. It grows as the overlap shrinks."""
_ROTATIONS = 2500
_MOST_SHIFTS = 60_000
_ROUNDS = ((160, 1.0, 1000, 6), (40, 0.7, 2500, 6), (10, 0.5, 6000, 8))
"""For each round: the poses kept, its voxel as a share of the vote's, its samples and its steps."""
_UPRIGHT_ROUNDS = ((8, 1.0, 1000, 6), (4, 0.7, 2500, 6), (2, 0.5, 6000, 8))
DETAIL = 0.25
"""The share of the search's voxel at which edges are the anatomy's detail, and not just its outline."""
_MOSTLY = 0.6
_PLAIN = np.array([(0.47, 0.33, 0.7), (0.3, 0.2, 0.33)])
"""Either will do: the least credibility of the outline and of the detail, and the most of the latter that is kept after
a half turn. A round head keeps about half, and reaches 0.37 and 0.28 in a wrong pose. A trunk keeps almost none."""
_UPRIGHT_DEGREES = 35
_UPRIGHT_BONUS, _HEADER_BONUS = 1.15, 1.05
"""Headers are usually right about orientation and often about position, so such poses win a near tie."""


@dataclass(frozen=True, eq=False)
class Search:
    """The smaller scan is the probe, which is moved over the target. Matrices in and out go from fixed to moving."""

    probe: Scan
    target: Scan
    swapped: bool
    voxel_mm: float
    headers: Array
    """The pose that the headers give."""
    is_masked: bool = False
    """Whether a mask was left out, so that the evidence is about more than the user wants aligned."""

    @staticmethod
    def between(fixed: Scan, moving: Scan, headers: Array) -> "Search":
        swapped = fixed.grid.is_flat == moving.grid.is_flat and bulk_ratio(moving, fixed) < 0.999
        probe, target = (moving, fixed) if swapped else (fixed, moving)
        sides = target.anatomy_box.extent_mm[target.grid.non_singleton_axes]
        voxel_mm = probe.radius_mm / (16 if probe.grid.is_flat else 9)
        return Search(probe, target, swapped, max(voxel_mm, (sides.prod() / _MOST_SHIFTS) ** (1 / len(sides))), headers)

    @property
    def scans(self) -> tuple[Scan, Scan]:
        """The fixed and the moving scan, as searched."""
        return (self.target, self.probe) if self.swapped else (self.probe, self.target)

    @property
    def resolves_detail(self) -> bool:
        """Whether both scans' slices have voxels about as small as the `DETAIL`. A body's PET does not."""
        return all(np.median(scan.grid.spacing_mm) <= self.voxel_mm / 3 for scan in self.scans)

    def candidates(self, may_turn: bool, progress: Progress) -> Array:
        """A few locally best rigid poses (n, 4, 4), the most credible first. Without `may_turn`, only shifts.

        Upright poses come first, and if one is plainly right no other is tried. Where the evidence is faint and no
        pose stands out, a second and closer look adds more.
        """
        if self.probe.grid.is_flat != self.target.grid.is_flat:  # a slice could lie anywhere in a volume
            return np.empty((0, 4, 4))
        if may_turn and self._is_plainly_right(upright := self._look(may_turn, progress.part(0, 0.2), is_upright=True)):
            return upright
        poses = self._look(may_turn, progress.part(0.2, 1))
        agreement, merit = self.score_poses(poses)
        is_far = self.apart_mm(poses, poses[0]) > RIVAL_VOXELS * self.voxel_mm
        if agreement[0] > CLEAR_AGREEMENT or merit[is_far].max(initial=0) < NEAR_TIE * merit[0]:
            return poses
        closer = replace(self, voxel_mm=0.8 * self.voxel_mm)._look(may_turn, progress.part(1, 1))
        return _distinct(
            self.ranked(np.concatenate([poses, closer])), self.scans[0].anatomy_points, self.voxel_mm, 2 * len(poses)
        )

    def _is_plainly_right(self, poses: Array) -> bool:
        """Whether the detail matches, and clearly less so after any half turn, which a symmetric head would survive."""
        best, fixed = poses[:1], self.scans[0]
        if self.overlap(best[0]) < _MOSTLY or (outline := self.credibility(best)[0]) < _PLAIN[:, 0].min():
            return False
        detail = self.credibility(best, DETAIL)[0]
        if not len(shares := _PLAIN[(_PLAIN[:, :2] <= (outline, detail)).all(1), 2]):
            return False
        points = map_points(np.linalg.inv(best[0]), self.probe.anatomy_points) if self.swapped else fixed.anatomy_points
        axes = np.concatenate([np.linalg.eigh(np.cov(points.T))[1].T, fixed.grid.axes.T])
        axes = np.cross(*motions.plane_or_space(fixed.grid))[None] if fixed.grid.is_flat else axes
        turns = np.array([motions.about(2 * np.outer(axis, axis) - np.eye(3), points.mean(0)) for axis in axes])
        return bool(self.credibility(self.climbed(best @ turns, "rigid"), DETAIL).max() < shares.max() * detail)

    def _look(self, may_turn: bool, progress: Progress, is_upright: bool = False) -> Array:
        """With `is_upright`, only at poses that keep about the headers' orientation, which are one in eighty."""
        given, points = self._oriented(self.headers), self.probe.anatomy_points
        directions, model = motions.plane_or_space(self.probe.grid), "rigid" if may_turn else "translation"
        basis = motions.generators(
            model, directions, points.mean(0), self.voxel_mm, self.voxel_mm / self.probe.radius_mm
        )
        rotations = given[:3, :3] @ _turns(directions, may_turn)
        rotations = rotations[_is_upright(rotations, given)] if is_upright else rotations
        poses, merit = voting.best_shifts(self.probe, self.target, rotations, self.voxel_mm, progress.part(0, 0.5))
        from_headers = given[None]
        for number, (kept, fineness, count, steps) in enumerate(_UPRIGHT_ROUNDS if is_upright else _ROUNDS):
            progress.report(0.5 + 0.5 * number / len(_ROUNDS))
            ranked = poses[np.argsort(-merit * _bonus(poses, given), kind="stable")]
            poses = np.concatenate([from_headers, _distinct(ranked, points, (1 + number) * self.voxel_mm, kept)])
            samples = self._samples(fineness, count)
            poses = _climb(samples, poses, basis * 0.8 * fineness**2, steps)
            merit, from_headers = self._judge(poses, samples, fineness)[1], poses[:1]
        merit[0] *= _HEADER_BONUS
        return self._oriented(poses[np.argsort(-merit * _bonus(poses, given), kind="stable")])

    def climbed(self, matrices: Array, model: str, is_near: bool = False) -> Array:
        """The best two of some starts, each refined. If they are near already, the coarse round is left out."""
        poses, centre = self._oriented(matrices), self.probe.anatomy_points.mean(0)
        turn = self.voxel_mm / self.probe.radius_mm
        basis = motions.generators(model, motions.plane_or_space(self.probe.grid), centre, self.voxel_mm, turn)
        if not is_near:
            poses = _climb(samples := self._samples(1.0, 1000), poses, 0.8 * basis, 6)
            poses = poses[np.argsort(-self._judge(poses, samples, 1.0)[1], kind="stable")[:2]]
        return self._oriented(_climb(self._samples(0.5, 3000), poses, 0.2 * basis, 8))

    def score_poses(self, matrices: Array) -> tuple[Array, Array]:
        """The edge agreement and the merit of each pose."""
        return self._judge(self._oriented(matrices), self._samples(0.5, 12_000), 0.5)

    def credibility(self, matrices: Array, fineness: float = 0.5) -> Array:
        """The least that the edges are likely to agree in each pose's own overlap. A small one may agree by luck."""
        agreement, share = self._edges(fineness, 6000).in_overlap(self._oriented(matrices))
        return np.asarray(agreement - LUCK / np.sqrt(np.maximum(share, 1e-6)))

    def _edges(self, fineness: float, count: int) -> EdgeAgreement:
        if (key := (fineness, count)) not in self._agreements:
            self._agreements[key] = EdgeAgreement.between(self.probe, self.target, fineness * self.voxel_mm, count)
        return self._agreements[key]

    @cached_property
    def _agreements(self) -> dict[tuple[float, int], EdgeAgreement]:
        return {}

    def ranked(self, matrices: Array) -> Array:
        """The most credible first. The one that was first already keeps its place in a tie."""
        merit = self.score_poses(matrices)[1] * _bonus(matrices, self.headers)
        merit[0] *= 1.01
        return matrices[np.argsort(-merit, kind="stable")]

    def overlap(self, matrix: Array) -> float:
        """The share of the smaller scan's anatomy that the other one covers."""
        return float(self.target.grid.contains(map_points(self._oriented(matrix), self.probe.anatomy_points)).mean())

    def _samples(self, fineness: float, count: int) -> Samples:
        levels = (scan.level(fineness * self.voxel_mm) for scan in (self.probe, self.target))
        return Samples.of(next(levels), next(levels), scatter(self.probe, count)[:, None])

    def _judge(self, poses: Array, samples: Samples, fineness: float) -> tuple[Array, Array]:
        """A pose's merit is the geometric mean of two unlike kinds of evidence: edges, and shared information."""
        agreement = self._edges(fineness, len(samples.values))(poses)
        return agreement, np.sqrt(np.maximum(agreement, 0) * np.maximum(samples.score(poses, _shared_information), 0))

    def apart_mm(self, matrices: Array, other: Array) -> Array:
        return motions.apart_mm(self._oriented(matrices), self._oriented(other), self.probe.anatomy_points)

    def _oriented(self, matrices: Array) -> Array:
        return np.linalg.inv(matrices) if self.swapped else matrices


def _is_upright(poses: Array, headers: Array) -> Array:
    """Whether each pose keeps about the orientation that the headers give."""
    turn = poses[..., :3, :3] @ headers[:3, :3].T
    cosine = (np.trace(turn, axis1=-2, axis2=-1) / np.cbrt(np.linalg.det(turn)) - 1) / 2
    return np.asarray(cosine > np.cos(np.radians(_UPRIGHT_DEGREES)))


def _bonus(poses: Array, headers: Array) -> Array:
    return np.where(_is_upright(poses, headers), _UPRIGHT_BONUS, 1.0)


def _turns(directions: Array, may_turn: bool) -> Array:
    """The rotations to try, beginning with none."""
    if not may_turn:
        return np.eye(3)[None]
    if len(directions) == 2:
        spin = motions.generators("rigid", directions, np.zeros(3), 1, np.radians(4))[2:]
        return motions.motions(np.arange(90)[:, None], spin)[:, :3, :3]
    return np.concatenate([np.eye(3)[None], voting.spread_rotations(_ROTATIONS)])


def _distinct(poses: Array, points: Array, apart_mm: float, count: int) -> Array:
    """The first `count` poses, leaving out any that is close to an earlier one."""
    poses, points = poses[: 6 * count], points[:: 1 + len(points) // 200]
    kept: list[Array] = []
    while len(poses) and len(kept) < count:
        kept.append(poses[0])
        poses = poses[motions.apart_mm(poses, poses[0], points) > apart_mm]
    return np.array(kept)


def _shared_information(probe: Array, target: Array) -> Array:
    """Mutual information times the share of samples in the overlap: a missing sample is no evidence either way."""
    counts = pose_histograms(probe, target)
    return np.asarray(-MutualInformation.cost(*entropies(counts)) * counts.sum((1, 2)) / max(len(probe), 1))


def _climb(samples: Samples, poses: Array, basis: Array, steps: int) -> Array:
    """Improves all poses at once. Each step fits a parabola along every parameter, and tries their joint peak."""
    count, rows = len(basis), np.arange(len(poses))
    scores, scale = samples.score(poses, _shared_information), np.ones((len(poses), 1, 1))
    for _ in range(steps):
        beside = poses[:, None] @ motions.motions(scale * np.concatenate([np.eye(count), -np.eye(count)]), basis)
        around = samples.score(beside, _shared_information)
        slope = (around[:, :count] - around[:, count:]) / 2
        bend = 2 * scores[:, None] - around[:, :count] - around[:, count:]
        move = slope / np.maximum(bend, np.abs(slope).max(1, keepdims=True) / 1.5 + 1e-9)
        ahead = poses[:, None] @ motions.motions(scale * move[:, None] * np.array([[0.5], [1.0]]), basis)
        options = np.concatenate([poses[:, None], ahead, beside], 1)
        option_scores = np.concatenate([scores[:, None], samples.score(ahead, _shared_information), around], 1)
        choice = option_scores.argmax(1)
        poses, scores = options[rows, choice], option_scores[rows, choice]
        scale[(choice == 0) | (np.abs(move).max(1) < 0.4)] *= 0.6
    return poses
