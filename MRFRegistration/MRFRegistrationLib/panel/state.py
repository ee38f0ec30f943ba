"""Everything the panel remembers. It lives in the module's parameter node, and so is saved with the scene."""

import json
from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache
from typing import Any

from mrfreg.config import presets
from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from MRFRegistrationLib.nodes import segments
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.record import NEWER_SCENE
from MRFRegistrationLib.selection import Selection

FORMAT_VERSION = "1"
_GROUP_NODES = ("group_template", "group_sequence", "group_contours")
NODES = (*(entry.name for entry in fields(Selection) if entry.default is None), "carried", *_GROUP_NODES)
OPTIONS: dict[str, Any] = {entry.name: entry.default for entry in fields(Selection) if entry.default is not None} | {
    "preset": "general",
    "live": False,
    "makes_field": True,
    "makes_warped": True,
    "view": "blend",
    "opacity": 50,
    "checks_reverse": False,
    "carries_inverse": False,
    "tolerances": {},
    "as_dicom": True,
    "identifies": False,
    "advanced": False,
    "group_task": "congeal",
    "group_settings": "",
    "group_scheme": "mean",
    "group_method": "",
    "group_with_scans": True,
    "group_reference": 0,
    "group_drawn_on": 0,
}


class State:
    def __init__(self, parameter_node: Callable[[], Node]) -> None:
        self._parameter_node = parameter_node

    @property
    def storage(self) -> Node:
        return self._parameter_node()

    def __getitem__(self, key: str) -> Any:
        """An option's value, or else the node with that role."""
        if key not in OPTIONS:
            return self.storage.GetNodeReference(key)
        return json.loads(text) if (text := self.storage.GetParameter(key)) else OPTIONS[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if not self.storage.GetParameter("format_version"):
            self.storage.SetParameter("format_version", FORMAT_VERSION)
        if key in OPTIONS:
            self.storage.SetParameter(key, json.dumps(value))
        else:
            self.storage.SetNodeReferenceID(key, None if value is None else value.GetID())

    @property
    def settings(self) -> Settings:
        if self.storage.GetParameter("format_version") not in ("", FORMAT_VERSION):
            raise InputError(NEWER_SCENE)
        return _settings(self.storage.GetParameter("settings"), self["preset"])

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self["preset"] = next((name for name in presets.NAMES if _settings("", name) == settings), self["preset"])
        self.storage.SetParameter("settings", json.dumps(json.loads(presets.as_text(settings))))

    @property
    def selection(self) -> Selection:
        return Selection(**{entry.name: self[entry.name] for entry in fields(Selection)})

    @property
    def has_result(self) -> bool:
        return all(self[key] is not None for key in ("fixed", "moving", "transform"))

    def owner(self, node: Node) -> str | None:
        """The scan that a node is known to have been drawn on."""
        for role in ("fixed", "moving"):
            known = [self[role + part] for part in ("", "_mask", "_points", "_check_points", "_contours")]
            if node in known or (known[0] is not None and segments.drawn_on(node) == known[0]):
                return role
        return None


@lru_cache
def _settings(text: str, preset: str) -> Settings:
    """Every section asks for them at each refresh."""
    return presets.from_stored(json.loads(text)) if text else presets.load(preset)
