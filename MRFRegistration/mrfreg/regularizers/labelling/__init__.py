"""One module for each regulariser of the labelling. Each defines `REGULARIZER`."""

from importlib import import_module

from mrfreg.regularizers.labelling._regularizer import Regularizer

__all__ = ["Regularizer", "regularizer_named"]


def regularizer_named(name: str) -> Regularizer:
    regularizer: Regularizer = import_module(f"{__name__}.{name}").REGULARIZER
    return regularizer
