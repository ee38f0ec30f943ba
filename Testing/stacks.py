"""Groups with a known truth, made from any image. Resampling here avoids the code under test."""

import numpy as np
import SimpleITK as sitk

CONTRASTS = (lambda v: v, lambda v: 1 - v, np.sqrt, lambda v: np.abs(2 * v - 0.8), lambda v: np.sin(3 * v))


def copies(plane, count, contrasts=CONTRASTS, seed=0):
    """A 2D image under similarities that average to none: the copies, and the map from each to the original."""
    random, plane = np.random.default_rng(seed), sitk.RescaleIntensity(sitk.Cast(plane, sitk.sitkFloat32), 0, 1)
    centre = plane.TransformContinuousIndexToPhysicalPoint([(n - 1) / 2 for n in plane.GetSize()])
    draws = random.uniform(-1, 1, (count, 4)) * (0.12, 0.35, *np.multiply(plane.GetSize(), plane.GetSpacing()) / 20)
    images, maps = [], []
    for number, (scale, angle, *shift) in enumerate(draws - draws.mean(0)):
        maps.append(sitk.Similarity2DTransform(np.exp(scale), angle, shift, centre).GetInverse())
        values = sitk.GetArrayFromImage(sitk.Resample(plane, maps[-1], sitk.sitkBSpline)).clip(0, 1)
        values = contrasts[number % len(contrasts)](values) + random.normal(0, 0.01, values.shape)
        images.append(sitk.GetImageFromArray(values))
        images[-1].CopyInformation(plane)
    return images, maps


def scatter_and_drift(plane, found, maps):
    """In pixels: the worst copy's distance from the group's pose, and that pose's distance from the original's."""
    values = sitk.GetArrayFromImage(plane)
    points = [
        plane.TransformIndexToPhysicalPoint(index) for index in np.argwhere(values.mean() < values.T)[::20].tolist()
    ]
    landed = np.array(
        [
            [back.TransformPoint(there.TransformPoint(p)) for p in points]
            for there, back in zip(found, maps, strict=True)
        ]
    )
    scatter = np.linalg.norm(landed - landed.mean(0), axis=-1).mean(1).max()
    return np.array([scatter, np.linalg.norm(landed.mean(0) - points, axis=-1).mean()]) / plane.GetSpacing()[0]


def stations(volume, cuts, axis=2, mm=6.0, towards=(0.8, 0.6, 0.0)):
    """Cut at (first, stop) indices. In an overlap two stations are shifted opposite ways, `mm` at their cut edges."""
    volume, found = sitk.Cast(volume, sitk.sitkFloat32), []
    for number, (first, stop) in enumerate(cuts):
        index, ramp = np.arange(first, stop), np.zeros(stop - first)
        if number:
            ramp -= np.interp(index, (first, cuts[number - 1][1] - 1), (1, 0))
        if number + 1 < len(cuts):
            ramp += np.interp(index, (cuts[number + 1][0], stop - 1), (0, 1))
        part = volume[tuple(slice(first, stop) if n == axis else slice(None) for n in range(3))]
        shifts = mm * ramp.reshape([-1 if n == axis else 1 for n in (2, 1, 0, 3)]) * towards
        field = sitk.GetImageFromArray(np.broadcast_to(shifts, (*part.GetSize()[::-1], 3)).copy(), isVector=True)
        field.CopyInformation(part)
        found.append(
            sitk.Resample(
                volume,
                part,
                sitk.DisplacementFieldTransform(field),
                sitk.sitkBSpline,
                useNearestNeighborExtrapolator=True,
            )
        )
    return found


def overlap_errors(volume, parts, cuts, stitched, axis=2):
    """The mean absolute error in the overlaps, of the stitched volume and of plain linear blending."""

    def along(image):
        return np.moveaxis(sitk.GetArrayFromImage(image), 2 - axis, 0).astype(float)

    truth, result, errors = along(volume), along(sitk.Resample(stitched, volume)), []
    for n in range(len(cuts) - 1):
        first, stop = cuts[n + 1][0], cuts[n][1]
        share = ((np.arange(stop - first) + 0.5) / (stop - first))[:, None, None]
        plain = (1 - share) * along(parts[n])[first - stop :] + share * along(parts[n + 1])[: stop - first]
        errors.append([np.abs(one - truth[first:stop]).mean() for one in (result[first:stop], plain)])
    return np.mean(errors, 0)


def dice(first, second):
    """The mean over the first's labels."""
    a, b = (sitk.GetArrayFromImage(one) if isinstance(one, sitk.Image) else one for one in (first, second))
    return np.mean([2 * np.sum((a == n) & (b == n)) / (np.sum(a == n) + np.sum(b == n)) for n in np.unique(a[a > 0])])
