"""The array type used in annotations. Docstrings give shapes and element types."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
