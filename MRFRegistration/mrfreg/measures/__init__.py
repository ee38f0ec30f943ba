"""One module for each similarity measure. Each defines `MEASURE`, a subclass of `Measure`."""

from importlib import import_module

from mrfreg.measures._cells import PRODUCT, Cells, Patches
from mrfreg.measures._measure import Measure

__all__ = ["PRODUCT", "Cells", "Measure", "Patches", "measure_named"]


def measure_named(name: str) -> type[Measure]:
    measure: type[Measure] = import_module(f"{__name__}.{name}").MEASURE
    return measure
