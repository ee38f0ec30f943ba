"""Registers CT and MR by labelling a Markov random field. See docs/python.md."""

from typing import TYPE_CHECKING, Any

from mrfreg.errors import Cancelled, DoubtfulResult, InputError, Stopped

if TYPE_CHECKING:
    from mrfreg.api import apply, evaluate, learn_prior, register
    from mrfreg.result import Result

__version__ = "0.1.0"
__all__ = [
    "Cancelled",
    "DoubtfulResult",
    "InputError",
    "Result",
    "Stopped",
    "apply",
    "evaluate",
    "learn_prior",
    "register",
]


def __getattr__(name: str) -> Any:
    """Imports the engine on first use, so that help, presets and the Slicer panel load without numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mrfreg import api

    return getattr(api, name)
