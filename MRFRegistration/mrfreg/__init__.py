"""Registers CT and MR by labelling a Markov random field. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mrfreg.errors import Cancelled, DoubtfulResult, InputError, Notice, Stopped

if TYPE_CHECKING:
    from mrfreg.api.atlases import build_atlas, segment
    from mrfreg.api.batches import batch
    from mrfreg.api.flow import flow
    from mrfreg.api.groups import congeal, join_group, register_sequence, stitch
    from mrfreg.api.pairs import evaluate, register
    from mrfreg.api.priors import learn_prior
    from mrfreg.api.radiographs import register_radiographs
    from mrfreg.api.result import Result
    from mrfreg.api.transforming import apply

__version__ = "0.3.0"
__all__ = [
    "Cancelled",
    "DoubtfulResult",
    "InputError",
    "Notice",
    "Result",
    "Stopped",
    "apply",
    "batch",
    "build_atlas",
    "congeal",
    "evaluate",
    "flow",
    "join_group",
    "learn_prior",
    "register",
    "register_radiographs",
    "register_sequence",
    "segment",
    "stitch",
]
_MODULE_OF = {
    "Result": "result",
    "apply": "transforming",
    "batch": "batches",
    "build_atlas": "atlases",
    "congeal": "groups",
    "evaluate": "pairs",
    "flow": "flow",
    "join_group": "groups",
    "learn_prior": "priors",
    "register": "pairs",
    "register_radiographs": "radiographs",
    "register_sequence": "groups",
    "segment": "atlases",
    "stitch": "groups",
}


def __getattr__(name: str) -> Any:
    """Imports the engine on first use, so that help, presets and the Slicer panel load without numba."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api.{_MODULE_OF[name]}"), name)
