"""The blocking calls behind MRFRegistrationLogic."""

import logging
from dataclasses import dataclass

import slicer
from slicer.i18n import tr as _

from mrfreg.config.schema import Value
from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.evaluation.metric_types import Metrics
from MRFRegistrationLib import dependencies, results
from MRFRegistrationLib.client import Worker
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.selection import Selection


@dataclass(frozen=True)
class Registered:
    transform: Node
    doubts: list[str]
    """Why the result may be wrong; empty when it looks sound."""
    figures: Metrics
    settings: dict[str, Value]


def register(worker: Worker, selection: Selection, settings: Settings) -> Registered:
    request = selection.registration(settings, selection.field is not None, selection.warped is not None)
    install_with_consent()
    reply = worker.run(request)
    selection = results.with_outputs(selection, field=False, warped=False)
    results.store(selection, reply.transform, reply.outputs, results.record_of(reply))
    for doubt in reply.doubts:
        logging.warning("Doubtful registration: %s", doubt)
    return Registered(selection.transform, reply.doubts, reply.metrics, reply.settings.as_dict())


def install_with_consent() -> None:
    if not dependencies.are_present():
        if not slicer.util.confirmOkCancelDisplay(dependencies.CONSENT):
            raise InputError(_("Registration needs Python packages that were not installed."))
        install()


def install(wheels: str | None = None) -> None:
    if not dependencies.are_present():
        installation = dependencies.Installation(wheels)
        installation.wait()
        if installation.problem:
            raise InputError(installation.problem)
