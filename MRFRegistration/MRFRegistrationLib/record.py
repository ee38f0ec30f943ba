"""What is known about the transform in a node. It is kept on the node, and so saved with the scene."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from mrfreg.config.schema import Value
from mrfreg.errors import InputError
from mrfreg.evaluation.metric_types import Metrics
from mrfreg.worker import exchange
from MRFRegistrationLib.nodes import transforms
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.selection import Selection

FORMAT_VERSION = 1
NEWER_SCENE = _("This scene was saved by a newer release of MRFRegistration: update the extension.")
_ATTRIBUTE = "MRFRegistration.Record"
_ROLES = ("MRFRegistration.fixed", "MRFRegistration.moving")
_STILL_MM = 0.1


@dataclass(frozen=True)
class Record:
    settings: dict[str, Value] | None = None
    doubts: list[str] | None = None
    """None until the transform has been checked."""
    figures: Metrics | None = None
    verdict: dict[str, Any] | None = None
    """The fields of a `Verdict`."""
    digest: str = ""
    corners: list[Any] = field(default_factory=list)
    """Where the two scans were seen."""
    is_edited: bool = False
    """Whether the transform was changed after the other outputs were made from it."""
    format_version: int = FORMAT_VERSION


def write(node: Node, record: Record, selection: Selection) -> None:
    """Says that `record` is about the node's present transform, between the selected scans where they now are."""
    for role, scan in zip(_ROLES, (selection.fixed, selection.moving), strict=True):
        node.SetNodeReferenceID(role, scan.GetID())
    _store(node, replace(record, digest=digest(node), corners=selection.corners()))


def stored(node: Node) -> Record:
    """The record as it was written, whatever has happened since."""
    content = json.loads(node.GetAttribute(_ATTRIBUTE) or "{}")
    if content.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(NEWER_SCENE)
    return Record(**content)


def forget_if_edited(node: Node) -> None:
    """Any change to the transform, by whatever means, clears its verdict and figures for good."""
    record = stored(node)
    if record.digest and record.digest != (now := digest(node)):
        _store(
            node, Record(digest=now, corners=record.corners, is_edited=record.is_edited or record.doubts is not None)
        )


def mismatch(node: Node, selection: Selection) -> str | None:
    """Why the node's record does not hold for the selected scans."""
    record = stored(node)
    if not record.digest or selection.fixed is None or selection.moving is None:
        return None
    if scans(node) != [selection.fixed, selection.moving]:
        return _("This transform was made for other volumes.")
    for then, now in zip(record.corners, selection.corners(), strict=True):
        # Loading a scene may reverse a volume's slices, and with them the order of its corners.
        if not now or np.linalg.norm(np.array(then)[:, None] - now, axis=-1).min(1).max() > _STILL_MM:
            return _("A volume has been moved or hardened since this transform was made, so it no longer fits.")
    return None


def current(selection: Selection) -> Record:
    """The output transform's record if it holds for the selected scans, and otherwise an empty one."""
    node = selection.transform
    return Record() if node is None or mismatch(node, selection) else stored(node)


def scans(node: Node) -> list[Node]:
    return [node.GetNodeReference(role) for role in _ROLES]


def digest(node: Node) -> str:
    """A field goes by probes: it is large, and loading a scene may reorder its voxels."""
    transforms.keep_linear(node)
    plain = transforms.exact(node)
    return exchange.digest(plain if plain and not plain.field else transforms.probed(node))


def _store(node: Node, record: Record) -> None:
    node.SetAttribute(_ATTRIBUTE, json.dumps(asdict(record) | {"figures": record.figures or {}}))
