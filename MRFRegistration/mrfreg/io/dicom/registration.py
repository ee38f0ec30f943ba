"""Spatial Registration objects, rigid and deformable.

A rigid one's matrices lead from each frame of reference to the object's own. A deformable one leads the other way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from mrfreg.errors import InputError, notify
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.io.dicom import datasets, derived
from mrfreg.io.dicom.datasets import decimals, item, numbers, text
from mrfreg.io.dicom.stacks import Stack
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.composite import Step, chained
from mrfreg.transforms.plain import PlainTransform
from mrfreg.transforms.transform import Transform

_DOUBTS = 0x0071, derived.MAKER
"""The private block whose first element holds the doubts, one on each line."""
_FIRST_SPACING_MM, _GRID_TOLERANCE_MM, _MOST_VECTORS = 4.0, 0.1, 20_000_000


@dataclass(frozen=True, eq=False)
class Registration:
    dataset: Dataset
    frame: str
    """The registered frame of reference, which is the fixed scan's."""
    sources: list[tuple[str, Transform]]
    """Each other frame, and the transform from the registered one to it."""
    doubts: tuple[str, ...]

    def between(self, fixed: str, moving: str, role: str) -> tuple[Transform, bool]:
        """The transform, and whether it is stored the other way round. A frame that is not known is empty."""
        named = {self.frame, *(frame for frame, _ in self.sources)}
        if {fixed, moving} - named - {""}:
            raise InputError(
                f"The {role} does not name the frame of reference of what it was given: it is for other scans."
            )
        forward = [one for frame, one in self.sources if moving in ("", frame) and fixed in ("", self.frame)]
        backward = [one for frame, one in self.sources if fixed in ("", frame) and moving in ("", self.frame)]
        if len(forward or backward) > 1:
            raise InputError(
                f"The {role} joins several frames of reference, so it needs DICOM on both sides to choose."
            )
        if forward or backward:
            return (forward or backward)[0], not forward
        if fixed == moving:
            raise InputError(f"Both are already in one frame of reference, so the {role} does not apply.")
        transforms = dict(self.sources)
        return chained([Step(transforms[fixed], is_inverted=True), Step(transforms[moving])]), False


def read_registration(path: Path, role: str) -> Registration:
    with datasets.reading(role):
        dataset = datasets.read(path)
        frame = text(dataset, "FrameOfReferenceUID")
        if "DeformableRegistrationSequence" in dataset:
            entries = dataset.DeformableRegistrationSequence
            sources = [(text(entry, "SourceFrameOfReferenceUID"), _deformable(entry)) for entry in entries]
        else:
            sources = [(text(entry, "FrameOfReferenceUID"), _rigid(entry)) for entry in dataset.RegistrationSequence]
        doubts = ""
        if _DOUBTS[1] in dataset.private_creators(_DOUBTS[0]):
            stored = dataset.private_block(*_DOUBTS)[1].value
            doubts = stored.decode("utf-8", "replace") if isinstance(stored, bytes) else str(stored)
    is_itself = [
        key in ("", frame) and not one.deformation and np.allclose(one.matrix, np.eye(4)) for key, one in sources
    ]
    if len(sources) > 1 and any(is_itself):
        del sources[is_itself.index(True)]
    return Registration(dataset, frame, sources, tuple(doubts.strip(" \0").splitlines()))


def _product(entries: Sequence[Dataset] | None) -> Array:
    """The first in the sequence is applied first."""
    product = np.eye(4)
    for entry in entries or ():
        product = numbers(entry, "FrameOfReferenceTransformationMatrix").reshape(4, 4) @ product
    return product


def _rigid(entry: Dataset) -> Transform:
    return Transform(np.linalg.inv(_product(entry.MatrixRegistrationSequence[0].MatrixSequence)))


def _deformable(entry: Dataset) -> Transform:
    """p goes to after · (before · p + the vector at p)."""
    before, after = (_product(entry.get(f"{when}DeformationMatrixRegistrationSequence")) for when in ("Pre", "Post"))
    if not entry.get("DeformableRegistrationGridSequence"):
        return Transform(after @ before)
    stored = entry.DeformableRegistrationGridSequence[0]
    across, down = numbers(stored, "ImageOrientationPatient").reshape(2, 3)
    matrix = np.eye(4)
    matrix[:3, :3] = np.column_stack([np.cross(across, down), down, across]) * numbers(stored, "GridResolution")[::-1]
    matrix[:3, 3] = numbers(stored, "ImagePositionPatient")
    grid = Grid(tuple(int(count) for count in stored.GridDimensions)[::-1], matrix)
    vectors = np.frombuffer(stored.VectorGridData, "<f4").reshape(*grid.shape, 3)
    if (is_undefined := ~np.isfinite(vectors).all(-1)).any():
        from scipy.ndimage import distance_transform_edt

        vectors = vectors[*distance_transform_edt(is_undefined, return_distances=False, return_indices=True)]
    # The field's linear part goes into the matrix, so that a turn goes on beyond the grid as it does within.
    vectors = (vectors @ np.linalg.inv(before[:3, :3]).T).astype(np.float32)
    whole = Transform.of(PlainTransform(after @ before, field=Image(vectors, grid)))
    linear = whole.closest_affine(grid.lattice(9))
    rest = Transform(np.linalg.inv(linear) @ whole.matrix, whole.deformation).displacement(grid)
    return Transform.of(PlainTransform(linear, field=Image(rest, grid)))


def write_registration(transform: Transform, fixed: Stack, moving: Stack, doubts: Sequence[str], path: Path) -> None:
    sop_class = uid.DeformableSpatialRegistrationStorage if transform.deformation else uid.SpatialRegistrationStorage
    with datasets.reading("scan"):
        description = "Deformable registration" if transform.deformation else "Registration"
        dataset = derived.new_object(sop_class, "REG", fixed, description, doubts)
        dataset.update(item(ContentLabel="REGISTRATION", ContentDescription=dataset.SeriesDescription))
        dataset.update(item(ContentCreatorName=None, Laterality=None))
        if not (moving_frame := text(moving.header, "FrameOfReferenceUID")):
            raise InputError("The moving scan's DICOM files name no frame of reference for a registration to join.")
        method = [derived.code("125024", "Image Content-based Alignment")]
        images = [derived.instances(stack) for stack in (fixed, moving)]
        if transform.deformation:
            dataset.DeformableRegistrationSequence = [
                item(
                    SourceFrameOfReferenceUID=dataset.FrameOfReferenceUID, ReferencedImageSequence=images[0],
                    RegistrationTypeCodeSequence=[derived.code("125021", "Frame of Reference Identity")],
                ),
                item(
                    SourceFrameOfReferenceUID=moving_frame, ReferencedImageSequence=images[1],
                    RegistrationTypeCodeSequence=method,
                    DeformableRegistrationGridSequence=[_vector_grid(transform, fixed.grid)],
                ),
            ]  # fmt: skip
        else:
            identity = [derived.code("125021", "Frame of Reference Identity")]
            dataset.RegistrationSequence = [
                _rigid_entry(dataset.FrameOfReferenceUID, images[0], np.eye(4), identity),
                _rigid_entry(moving_frame, images[1], np.linalg.inv(transform.matrix), method),
            ]
        derived.list_references(dataset, [fixed, moving])
        if doubts:
            dataset.private_block(*_DOUBTS, create=True).add_new(1, "UT", "\n".join(doubts))
    with datasets.quiet():
        derived.save(dataset, path)
    if moving_frame == dataset.FrameOfReferenceUID:
        notify(
            "The two scans share a frame of reference, and many planning systems pass over a registration within one: "
            "send the resampled series too."
        )


def _rigid_entry(frame: str, images: list[Dataset], matrix: Array, method: list[Dataset]) -> Dataset:
    products = matrix[:3, :3].T @ matrix[:3, :3]
    is_square = np.allclose(products, np.diag(np.diag(products)), atol=1e-5)
    kind = "RIGID" if np.allclose(products, np.eye(3), atol=1e-5) else "RIGID_SCALE" if is_square else "AFFINE"
    stored = item(FrameOfReferenceTransformationMatrixType=kind, FrameOfReferenceTransformationMatrix=decimals(matrix))
    registration = item(MatrixSequence=[stored], RegistrationTypeCodeSequence=method)
    return item(FrameOfReferenceUID=frame, ReferencedImageSequence=images, MatrixRegistrationSequence=[registration])


def _vector_grid(transform: Transform, fixed: Grid) -> Dataset:
    """All of the transform is in the vectors, since readers differ on where the optional matrices apply.

    The grid is made finer until interpolating it gives the transform.
    """
    upright, spacing_mm = fixed.squared_up(), _FIRST_SPACING_MM * min(1, fixed.extent_mm.max() / 200)
    probes = map_points(fixed.matrix, np.random.default_rng(0).random((20_000, 3)) * (np.array(fixed.shape) - 1))
    while True:
        grid = upright.window(0, (1, 1, 1), spacing_mm / upright.spacing_mm).covering(upright.corners, margin=1)
        vectors = transform.displacement(grid)
        sampled = Transform.of(PlainTransform(np.eye(4), field=Image(vectors, grid)))
        miss_mm = np.linalg.norm(sampled.to_moving(probes) - transform.to_moving(probes), axis=1).max()
        if miss_mm < _GRID_TOLERANCE_MM or vectors.size > _MOST_VECTORS:
            break
        spacing_mm /= 1.44  # three times as many vectors
    if miss_mm > 3 * _GRID_TOLERANCE_MM:
        notify(f"The DICOM registration's grid follows the transform only to within {miss_mm:.1f} mm.")
    return item(
        ImagePositionPatient=decimals(grid.matrix[:3, 3]), ImageOrientationPatient=decimals(grid.axes[:, [2, 1]].T),
        GridDimensions=list(grid.shape[::-1]), GridResolution=grid.spacing_mm[::-1].tolist(),
        VectorGridData=vectors.astype("<f4").tobytes(),
    )  # fmt: skip
