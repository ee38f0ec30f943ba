"""What is refused from an image's header, before its voxels are read."""

from collections.abc import Sequence

import numpy as np

from mrfreg.errors import InputError

MOST_VOXELS = 1_500_000_000


def check_size(values: int, role: str) -> None:
    if values > MOST_VOXELS:
        raise InputError(f"The {role} has {values:,} values, past the limit of {MOST_VOXELS:,}: crop or shrink it.")


def check_one_frame(size: Sequence[int], role: str) -> None:
    if (frames := int(np.prod(size[3:]))) > 1:
        raise InputError(f"The {role} is a series of {frames} volumes: save the one to register by itself.")
