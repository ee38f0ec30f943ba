"""Phantoms for sliding, flow and radiographs, made without the code under test."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation


def texture(shape, seed, sigmas=(1.2, 3)):
    random = np.random.default_rng(seed)
    parts = [ndimage.gaussian_filter(random.normal(size=shape), sigma, mode="wrap") for sigma in sigmas]
    return sum(part / part.std() for part in parts)


def sliding(shape=(48, 56, 56), voxel_mm=2.0, mm=10.0):
    """A rod that slides along its axis within a sleeve: both images, the rod's label, and the true shift at each voxel.

    Also gives each voxel's distance from the interface in millimetres.
    """
    index = np.indices(shape, float)
    across = index[1:] - (np.reshape(shape[1:], (-1, *[1] * len(shape))) - 1) / 2
    outward_mm = voxel_mm * (np.linalg.norm(across, axis=0) - 0.28 * shape[-1])
    shifts = np.zeros((*shape, len(shape)))
    shifts[..., -1] = np.where(outward_mm < 0, mm / 2, -mm / 2)
    parts, random, images = (texture(shape, 1) + 8, texture(shape, 2) + 6), np.random.default_rng(3), []
    for amount in (0, 1):
        index_then = [index[0] - amount * shifts[..., -1] / voxel_mm, *index[1:]]
        inner, outer = (ndimage.map_coordinates(part, index_then, mode="grid-wrap") for part in parts)
        images.append(np.where(outward_mm < 0, inner, outer) + random.normal(0, 0.1, shape))
    images = [sitk.GetImageFromArray(values) for values in (*images, (outward_mm < 0).astype(np.uint8))]
    for image in images:
        image.SetSpacing([voxel_mm] * len(shape))
    return *images, shifts, np.abs(outward_mm)


def error_near_interface(result, shifts, apart_mm):
    """Within 5 mm of it, away from the ends, where tissue leaves the image."""
    errors = np.linalg.norm(sitk.GetArrayFromImage(result.image("displacement")) - shifts, axis=-1)
    return errors[5:-5][apart_mm[5:-5] <= 5].mean()


def disc_on_wall(shape=(120, 160), disc=(5.0, -3.0), wall=(-1.5, 0.5)):
    """Two colour frames, and the true flow."""
    y, x = np.indices(shape, float)
    frames, truths = [], []
    for time in (0, 1):
        inside = np.hypot(x - shape[1] / 2 - time * disc[0], y - shape[0] / 2 - time * disc[1]) < shape[0] / 4
        near, far = (
            ndimage.map_coordinates(texture(shape, seed), [y - time * v, x - time * u], mode="grid-wrap")
            for seed, (u, v) in enumerate((disc, wall))
        )
        colours = np.where(
            inside[..., None], 18 * near[..., None] + (170, 90, 80), 18 * far[..., None] + (80, 120, 160)
        )
        frames.append(np.uint8(colours.clip(0, 255)))
        truths.append(np.where(inside[..., None], disc, wall))
    return *frames, truths[0]


def geometry(centre, degrees, pixels=256, side_mm=400):
    """A C-arm turned about the S axis: 1000 mm from the source to `centre`, and 500 more to the detector."""
    beam, across = Rotation.from_euler("z", degrees, degrees=True).apply([(0, 1, 0), (1, 0, 0)])
    column, row = across * side_mm / pixels, np.array([0, 0, -side_mm / pixels])
    first = centre + 500 * beam - (pixels - 1) / 2 * (column + row)
    parts = {"source": centre - 1000 * beam, "first_pixel": first, "next_column": column, "next_row": row}
    return {key: value.tolist() for key, value in parts.items()}


def radiograph(ct, view, pixels=256, step_mm=0.7, photons=20_000, seed=0):
    """Counts behind a CT in Hounsfield units that lies where its header says, with scatter and Poisson noise."""
    source, first, column, row = map(np.array, view.values())
    to_index = np.linalg.inv(np.reshape(ct.GetDirection(), (3, 3)) * ct.GetSpacing())
    attenuation = 0.02 * np.maximum(1 + sitk.GetArrayFromImage(ct).T / np.float32(1000), 0)
    rays = first + np.arange(pixels)[:, None, None] * row + np.arange(pixels)[:, None] * column - source
    rays, total = rays / np.linalg.norm(rays, axis=-1, keepdims=True), np.zeros((pixels, pixels))
    for distance in np.arange(820, 1180, step_mm):
        index = (source + distance * rays - ct.GetOrigin()) @ to_index.T
        total += step_mm * ndimage.map_coordinates(attenuation, np.moveaxis(index, -1, 0), order=1)
    primary = photons * np.exp(-total)
    counts = np.random.default_rng(seed).poisson(primary + 0.02 * ndimage.gaussian_filter(primary, pixels / 6))
    return sitk.GetImageFromArray(counts.astype(np.uint16))


def rough_start(centre, seed, mm=15, degrees=10):
    """A rigid transform with a shift and a turn about `centre`, each from half of its limit up to it."""
    random = np.random.default_rng(seed)
    shift, axis = (one / np.linalg.norm(one) for one in random.normal(size=(2, 3)))
    amounts = random.uniform(0.5, 1, 2) * (mm, np.radians(degrees))
    return sitk.VersorRigid3DTransform(axis.tolist(), amounts[1], (amounts[0] * shift).tolist(), list(centre))
