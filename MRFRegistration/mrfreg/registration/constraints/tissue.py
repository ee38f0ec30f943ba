"""What the user knows of the tissue: where it is rigid, how stiff it is elsewhere, and what to ignore."""

from dataclasses import dataclass

import numpy as np

from mrfreg.errors import InputError
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.regularizers.rigid import RigidBodies
from mrfreg.runtime.arrays import Array
from mrfreg.transforms.resample import resample
from mrfreg.transforms.transform import Transform

MOST_BODIES = 1000
_STIFFNESS = (0.001, 1000.0)


@dataclass(frozen=True, eq=False)
class Tissue:
    """`rigid` is a label map; `stiffness` multiplies the setting of that name, and is 1 beyond its grid."""

    rigid: Image | None = None
    stiffness: Image | None = None
    ignored: tuple[Image | None, Image | None] = (None, None)
    """On the fixed and on the moving scan."""

    @staticmethod
    def checked(
        rigid: Image | None,
        stiffness: Image | None,
        fixed: Grid,
        ignored: tuple[Image | None, Image | None] = (None, None),
    ) -> "Tissue":
        if rigid:
            voxels = np.argwhere(rigid.values)
            if not fixed.contains(map_points(rigid.grid.matrix, voxels[:: 1 + len(voxels) // 100_000])).any():
                raise InputError("The map of rigid regions is empty, or does not overlap the fixed image.")
            if len(np.unique(rigid.values[*voxels.T])) > MOST_BODIES:
                raise InputError(f"The map of rigid regions must be a label map, with at most {MOST_BODIES} labels.")
        if stiffness and not _STIFFNESS[0] <= stiffness.values.min() <= stiffness.values.max() <= _STIFFNESS[1]:
            raise InputError(
                f"The stiffness map's values must be from {_STIFFNESS[0]:g} to {_STIFFNESS[1]:g}, where 1 is usual."
            )
        return Tissue(rigid, stiffness, ignored)

    def bodies(self, nodes: Grid, matrix: Array) -> RigidBodies | None:
        return RigidBodies(self.rigid, nodes, matrix) if self.rigid else None

    def stiffness_at(self, nodes: Grid) -> Array | None:
        """The geometric mean over each control cell, so that a structure between control points still counts."""
        if not self.stiffness:
            return None
        parts = np.where(nodes.non_singleton_axes, 3, 1)
        finer = nodes.window(-(parts - 1) / 2 / parts, parts * nodes.shape, 1 / parts)
        logs = Image(np.log(self.stiffness.values.astype(np.float32)), self.stiffness.grid)
        fine_logs = resample(logs, Transform(), finer).values
        return np.asarray(np.exp(fine_logs.reshape(np.column_stack([nodes.shape, parts]).ravel()).mean((1, 3, 5))))
