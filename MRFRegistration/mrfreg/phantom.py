"""A synthetic head, scanned as CT and as MR under a known warp. Needs numpy alone."""

from dataclasses import dataclass

import numpy as np

from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.runtime.arrays import Array

TISSUES = ("air", "scalp", "bone", "fluid", "grey matter", "white matter", "ventricles", "eyes", "tumour")
AIR, SCALP, BONE, FLUID, GREY, WHITE, VENTRICLES, EYES, TUMOUR = range(len(TISSUES))
CONTRASTS = {
    "ct": ((-1000, 20, 1100, 0, 60, 25, 0, 10, 110), 4.0),
    "t1": ((0, 620, 50, 110, 400, 600, 110, 160, 850), 8.0),
    "t2": ((0, 350, 40, 900, 520, 330, 900, 850, 700), 8.0),
}
"""For each kind of scan: the value of each tissue, and the noise."""
TUMOUR_CENTRE = np.array([28.0, 22.0, 30.0])


def tissue_at(points: Array) -> Array:
    """The tissue at LPS points (..., 3) of the unmoved head, whose centre is the origin."""
    left, back, up = np.moveaxis(points.astype(np.float32), -1, 0)

    def blob(centre: tuple[float, ...], radii: tuple[float, ...]) -> Array:
        return np.asarray(
            np.sqrt(sum(((x - c) / r) ** 2 for x, c, r in zip((left, back, up), centre, radii, strict=True)))
        )

    head, brain = blob((0, 0, 0), (72, 90, 80)), blob((0, 4, 12), (60, 75, 56))
    folds = np.sin(left / 5 + 2 * np.sin(up / 11)) * np.sin(back / 6 + 2 * np.sin(left / 13)) + np.sin(
        up / 5 + back / 9
    )
    parts = [
        (SCALP, (head < 1) | (blob((0, -88, -30), (11, 16, 20)) < 1) | (blob((0, 18, -80), (44, 48, 50)) < 1)),
        (BONE, (brain < 1.12) | (blob((0, -34, -57), (26, 13, 7)) < 1) | (blob((0, 30, -70), (13, 13, 36)) < 1)),
        (FLUID, brain < 1),
        (GREY, brain + 0.03 * folds < 0.95),
        (WHITE, brain + 0.14 * folds < 0.72),
        (VENTRICLES, (blob((11, 0, 16), (7, 30, 10)) < 1) | (blob((-12, 5, 14), (8, 26, 9)) < 1)),
        (AIR, (blob((17, -52, -36), (10, 13, 9)) < 1) | (blob((-16, -54, -38), (8, 11, 9)) < 1)),
        (EYES, (blob((28, -66, -16), (11, 11, 11)) < 1) | (blob((-28, -66, -16), (11, 11, 11)) < 1)),
        (TUMOUR, blob(tuple(TUMOUR_CENTRE), (13, 11, 10)) < 1),
    ]
    tissue = np.zeros(head.shape, np.uint8)
    for kind, inside in parts:
        tissue[inside] = kind
    return tissue


def rigid_motion(degrees: tuple[float, float, float], shift_mm: tuple[float, float, float]) -> Array:
    """Turns about L, then P, then S through the origin, and then shifts."""
    matrix = np.eye(4)
    for axis, angle in enumerate(np.radians(degrees)):
        turn, (a, b) = np.eye(4), ((axis + 1) % 3, (axis + 2) % 3)
        turn[[a, a, b, b], [a, b, a, b]] = np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)
        matrix = turn @ matrix
    matrix[:3, 3] = shift_mm
    return matrix


@dataclass(frozen=True, eq=False)
class Head:
    """The head after a smooth warp of amplitude `warp_mm`, and then the rigid motion `pose`."""

    pose: Array
    warp_mm: float = 0.0

    def unmoved(self, points: Array) -> Array:
        """Where world points (..., 3) of this head lie in the unmoved one."""
        local = map_points(np.linalg.inv(self.pose), points)
        return np.asarray(local + self.warp_mm * np.sin(local[..., [1, 2, 0]] / 45 + (0.5, 2.0, 4.0)))

    def grid(
        self, spacing_mm: tuple[float, float, float], tilt_degrees: tuple[float, float, float] = (0, 0, 0)
    ) -> Grid:
        """A field of view that holds the head, with `spacing_mm` along its own L, P and S."""
        size = np.ceil(np.array([170, 220, 190]) / spacing_mm).astype(int)
        matrix = np.diag([*spacing_mm, 1.0])
        matrix[:3, 3] = -(size - 1) / 2 * spacing_mm + (0, -5, -5)
        return Grid(
            tuple(size[::-1].tolist()), (self.pose @ rigid_motion(tilt_degrees, (0, 0, 0)) @ matrix)[:, [2, 1, 0, 3]]
        )

    def tissues(self, grid: Grid) -> Image:
        return Image(tissue_at(self.unmoved(grid.points())), grid)

    def scan(self, contrast: str, grid: Grid, seed: int = 0) -> Image:
        """Each voxel is the mean of four points inside it, with noise."""
        means, noise = CONTRASTS[contrast]
        inside = np.array([(-3, -1, 1), (-1, 3, -3), (1, -3, -1), (3, 1, 3)]) / 8 * grid.non_singleton_axes
        values = np.mean([np.take(means, self.tissues(grid.window(at, grid.shape)).values) for at in inside], 0)
        values += np.random.default_rng(seed).normal(0, noise, grid.shape)
        return Image(np.rint(values if contrast == "ct" else np.abs(values)).astype(np.int16), grid)

    def landmarks(self, count: int = 200) -> tuple[Array, Array]:
        """Points (count, 3) throughout the brain: in the unmoved head, and in this one."""
        random = np.random.default_rng(1)
        directions = random.normal(size=(count, 3))
        ball = directions / np.linalg.norm(directions, axis=1, keepdims=True) * np.cbrt(random.random((count, 1)))
        points = map_points(self.pose, ball * (52, 66, 48) + (0, 4, 12))
        return self.unmoved(points), points


def demo_pair(spacing_mm: float = 2.0, warp_mm: float = 4.0) -> tuple[Image, Image, Head]:
    """A CT of the unmoved head, an oblique thick-slice T1 of the moved one, and the moved head."""
    still, moved = Head(np.eye(4)), Head(rigid_motion((9, -6, 14), (14, -22, 17)), warp_mm)
    ct = still.scan("ct", still.grid((spacing_mm,) * 3, (0, 0, 4)))
    return ct, moved.scan("t1", moved.grid((spacing_mm, spacing_mm, 1.5 * spacing_mm), (-12, 5, 0)), seed=1), moved
