"""The entropy correlation coefficient (thesis eq. 3.7): mutual information that changes less with the overlap."""

import numpy as np

from mrfreg.measures._information import InformationMeasure
from mrfreg.runtime.arrays import Array


class EntropyCorrelation(InformationMeasure):
    @staticmethod
    def cost(fixed: Array, moving: Array, joint: Array) -> Array:
        return np.asarray(1 - 2 * (fixed + moving - joint) / (fixed + moving + 0.01))


MEASURE = EntropyCorrelation
