"""What the module's tests need from whichever application runs them: desktop Slicer, or the adapter."""

import time
import types
from pathlib import Path

import slicer
import slicer.util

IS_DESKTOP = hasattr(slicer, "app")
MODULE_FOLDER = Path(__file__).parents[1] / "MRFRegistration"
questions = []
"""Every confirmation that was asked for."""
replies = []
"""What the user will answer to the next ones."""
answers = []
"""What the user will pick in the next file dialogs."""
problems = []
"""Exceptions from slots, which Qt would swallow."""


def script_dialogs(qt):
    def confirm(text):
        questions.append(text)
        return replies.pop(0)

    slicer.util.confirmOkCancelDisplay = confirm
    dialogs = ("getSaveFileName", "getOpenFileName", "getExistingDirectory")
    qt.QFileDialog = types.SimpleNamespace(**dict.fromkeys(dialogs, lambda *_: str(answers.pop(0))))


_SLICERS_OWN = (
    "invalid orientation preset name: Reformat",  # on loading any scene with an oblique view
    "and vtkSlicerMarkupsLogic with priority 0 already exists",  # when a new node gets a deleted one's address
)


def without_slicers_own(messages):
    """Slicer also logs a blank line when it redirects its output."""
    return [text for text in messages if text.strip() and not any(known in text for known in _SLICERS_OWN)]


def forget():
    for pending in (questions, replies, answers, problems):
        pending.clear()


def run_until(condition, seconds=240):
    """Runs Qt's event loop. The limit only keeps a broken test from hanging."""
    end = time.monotonic() + seconds
    while not condition():
        assert not problems, problems[0]
        assert time.monotonic() < end, "the condition never came true"
        slicer.app.processEvents()
        time.sleep(0.002)
