"""What is known about the transform in a node. It is kept on the node, and so saved with the scene."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mrfreg.errors import InputError
from mrfreg.io import exchange
from MRFRegistrationLib.nodes import transforms
from MRFRegistrationLib.nodes.space import Node

FORMAT_VERSION = 1
_ATTRIBUTE = "MRFRegistration.Record"
_ROLES = ("MRFRegistration.fixed", "MRFRegistration.moving")


@dataclass(frozen=True)
class Record:
    settings: dict[str, Any] | None = None
    doubts: list[str] | None = None
    """None until the transform has been checked."""
    figures: dict[str, Any] = field(default_factory=dict)
    verdict: dict[str, Any] | None = None
    """{"accepted": bool, "comment": str}"""
    digest: str = ""
    format_version: int = FORMAT_VERSION


def write(node: Node, record: Record) -> None:
    node.SetAttribute(_ATTRIBUTE, json.dumps(asdict(replace(record, digest=digest(node)))))


def stored(node: Node) -> Record:
    """The record as it was written, whatever has happened to the transform since."""
    content = json.loads(node.GetAttribute(_ATTRIBUTE) or "{}")
    if content.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError("This scene was saved by a newer release of MRFRegistration: update the extension.")
    return Record(**content)


def read(node: Node) -> Record:
    """Any change to the transform, by whatever means, leaves an empty record."""
    record = stored(node)
    if record.digest and record.digest != digest(node):
        node.RemoveAttribute(_ATTRIBUTE)
        return Record()
    return record


def digest(node: Node) -> str:
    return exchange.digest(transforms.exact(node) or transforms.probed(node))


def link(node: Node, fixed: Node, moving: Node) -> None:
    """Notes which scans the transform is between."""
    for role, scan in zip(_ROLES, (fixed, moving), strict=True):
        node.SetNodeReferenceID(role, scan.GetID())


def scans(node: Node) -> list[Node]:
    return [node.GetNodeReference(role) for role in _ROLES]
