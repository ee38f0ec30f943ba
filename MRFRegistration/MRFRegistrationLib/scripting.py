"""The blocking calls behind MRFRegistrationLogic."""

import logging
from dataclasses import dataclass
from typing import Any

import slicer

from mrfreg.errors import InputError
from mrfreg.settings import Settings
from MRFRegistrationLib import dependencies, results
from MRFRegistrationLib.client import Worker
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.selection import Selection


@dataclass(frozen=True)
class Registered:
    transform: Node
    doubts: list[str]
    """Why the result may be wrong; empty when it looks sound."""
    figures: dict[str, Any]
    settings: dict[str, Any]


def register(worker: Worker, selection: Selection, settings: Settings) -> Registered:
    arguments = selection.registration(settings, selection.field is not None, selection.warped is not None)
    install_with_consent()
    answer = worker.run("register", arguments)
    selection = results.with_outputs(selection, field=False, warped=False)
    results.store(selection, answer)
    for doubt in answer["doubts"]:
        logging.warning("Doubtful registration: %s", doubt)
    return Registered(selection.transform, answer["doubts"], answer["figures"], answer["settings"])


def install_with_consent() -> None:
    if not dependencies.are_present():
        if not slicer.util.confirmOkCancelDisplay(dependencies.CONSENT):
            raise InputError("Registration needs numba and PyMaxflow, which were not installed.")
        install()


def install(wheels: str | None = None) -> None:
    if not dependencies.are_present():
        installation = dependencies.Installation(wheels)
        installation.wait()
        if installation.problem:
            raise InputError(installation.problem)
