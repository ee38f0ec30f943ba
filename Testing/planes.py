"""One slice of the phantom head under known maps: the thesis's 2D experiments. A pixel is a millimetre."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import heads
from mrfreg.config import presets
from mrfreg.image.grid import Grid, Image
from mrfreg.phantom import Head
from mrfreg.registration import pipeline
from mrfreg.registration.constraints import prior_learning
from mrfreg.registration.constraints.landmarks import PointPairs
from mrfreg.registration.inputs import Inputs
from mrfreg.registration.preparation import prepare

GRID = Grid((1, 208, 176), np.array([[0, 0, 1, -87.5], [0, 1, 0, -103.5], [1, 0, 0, 22], [0, 0, 0, 1]], float))
LABELLING = {"linear.model": "none", "polish.levels": 0, "caution": 0, "grid_spacing_mm": 12}
LABELLING |= {"deformable.measure": "mixed", "deformable.widenings": 0}
"""Settings that leave the labelling alone to do the work."""
HEAD = GRID.points()[Head(np.eye(4)).tissues(GRID).values > 0][::7]


class Mapped(Head):
    """The head, seen through a map from its own points to the unmoved head's."""

    def __init__(self, to_unmoved):
        super().__init__(np.eye(4))
        self.__dict__["unmoved"] = to_unmoved


def plane(contrast="t1", to_unmoved=lambda points: points, seed=0):
    return Mapped(to_unmoved).scan(contrast, GRID, seed)


def register(fixed, moving, changes, **more):
    return pipeline.register(Inputs(fixed, moving, **more), presets.resolve("general", LABELLING | changes)).transform


def error(transform, truth, points=HEAD):
    return np.linalg.norm(transform.to_moving(points) - truth(points), axis=1).mean()


def ripple(points):
    return points + 5 * np.sin(points[..., [1, 0, 2]] / 24 + (0.5, 2, 0)) * (1, 1, 0)


def turn(points, degrees=15):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return points @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])


def scaling(points):
    return points * (1.2, 1.2, 1)


def linear_recovery(truth, regularizer, penalty, by_points, weights=(0.1, 0.03)):
    """The error over the whole head, when only four points or only a disc in its middle show a linear motion."""
    changes = {"deformable.regularizer": regularizer, "deformable.penalty": penalty, "deformable.measure": "sad"}
    changes |= {"deformable.pattern": "axes", "deformable.steps": 6, "deformable.reach_mm": 2}
    changes |= {"deformable.first_grid_mm": 48, "grid_spacing_mm": 48, "deformable.cell_voxels": 8}
    changes |= {"deformable.cycles": 100, "deformable.refinement": 0.95}
    changes |= dict(zip(("deformable.smoothness", "point_weight"), weights, strict=True))
    corners = np.array([(x, y, 22.0) for x in (-25, 25) for y in (-25, 25)])

    def disc(to_unmoved):
        """On a grey that is not quite even, and so is not taken for missing data."""
        radii = np.linalg.norm(to_unmoved(GRID.points())[..., :2], axis=-1)
        middle = 600 * (radii < 11) if by_points else plane(to_unmoved=to_unmoved).values
        return Image(
            np.where(
                radii < (16 if by_points else 45),
                middle,
                np.random.default_rng(0).normal(300, 0.01 * (not by_points), GRID.shape),
            ),
            GRID,
        )

    points = PointPairs(corners, truth(corners)) if by_points else None
    return error(register(disc(truth), disc(lambda points: points), changes, points=points), truth)


def beat(seed):
    """A family of motions, as of a heartbeat: a squeeze with a twist, and a bulge on one side, each of random size."""
    squeeze, bulge = np.random.default_rng(seed).uniform((-1, 0), 1)

    def to_moving(points):
        flat = points * (1, 1, 0)
        near_middle = np.exp(-(flat**2).sum(-1, keepdims=True) / (2 * 45**2))
        near_side = np.exp(-((flat - (35, -30, 0)) ** 2).sum(-1, keepdims=True) / (2 * 22**2))
        twist = flat[..., [1, 0, 2]] * (-1, 1, 0)
        return points + squeeze * near_middle * (0.3 * flat + 0.15 * twist) + bulge * near_side * (7, -6, 0)

    return to_moving


def target(to_moving, noise=0.0, hidden=0.0, seed=0):
    """The moved slice, with noise as a share of its range, and a `hidden` share of its area under patches."""

    def to_unmoved(points):
        found = points
        for _ in range(12):
            found = points - (to_moving(found) - found)
        return found

    random, values = np.random.default_rng(seed), plane(to_unmoved=to_unmoved, seed=seed).values.astype(np.float32)
    patches = ndimage.gaussian_filter(random.normal(size=GRID.shape), 14)
    values[patches > np.quantile(patches, 1 - hidden)] = 300
    return Image(values + random.normal(0, noise * 600, GRID.shape).astype(np.float32), GRID)


PRIOR_SETTINGS = {"deformable.measure": "sad", "deformable.levels": 3, "deformable.cycles": 2, "grid_spacing_mm": 8}


def learned_prior(examples=24):
    """From our own registrations of clean examples."""
    fixed, changes = plane(seed=1), PRIOR_SETTINGS | {"polish.levels": 1, "polish.measure": "lcc", "polish.voxel_mm": 1}
    changes |= {"polish.noise": 0.1, "polish.window_voxels": 4, "polish.iterations": 60, "polish.smoothness": 0.75}
    changes |= {"polish.second_measure": "none", "polish.bending_mm": 0, "polish.incompressibility": 0}
    found = [register(fixed, target(beat(seed), seed=seed), changes) for seed in range(100, 100 + examples)]
    return prior_learning.learn(prepare(fixed, "fixed"), found)


def subject(seed):
    """A slice and its labels, under the inverse of `beat`."""
    head = Mapped(beat(seed))
    return heads.itk(head.scan("t1", GRID, seed)), heads.itk(head.tissues(GRID))


def saved(images, folder, suffix=".nii.gz"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"Doe{number}{suffix}" for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        sitk.WriteImage(image, path)
    return paths
