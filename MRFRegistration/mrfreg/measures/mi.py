"""Mutual information (thesis eq. 3.5): for any two modalities."""

import numpy as np

from mrfreg.measures._information import InformationMeasure
from mrfreg.runtime.arrays import Array


class MutualInformation(InformationMeasure):
    @staticmethod
    def cost(fixed: Array, moving: Array, joint: Array) -> Array:
        return np.asarray(joint - fixed - moving)


MEASURE = MutualInformation
