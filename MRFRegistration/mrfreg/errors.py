"""The ways a run ends other than well."""

import warnings
from collections.abc import Iterable

OUT_OF_MEMORY = "There is not enough memory: close other programs, or crop the scans."


class InputError(ValueError):
    """Something the user can mend. The message is one sentence that names the cause."""


class Cancelled(Exception):
    """Raised by a progress listener to abandon the run."""


class Stopped(Exception):
    """Raised by a progress listener to finish the run with the best result so far."""


class DoubtfulResult(UserWarning):
    """A registration finished, but may be wrong."""


class Notice(UserWarning):
    """Something about a file that the user should know, though the result is sound."""


def notify(text: str) -> None:
    warnings.warn(text, Notice, stacklevel=3)


def warn_of(doubts: Iterable[str]) -> None:
    for doubt in doubts:
        warnings.warn(doubt, DoubtfulResult, stacklevel=3)
