"""Settings for each kind of job. Loads without numba.

A preset file is JSON: {"format": "mrfreg-preset", "format_version": 1, "description": ..., "settings": {key: value}}.
A report.json also serves as one.
"""

import difflib
import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.io.text import read_json

FORMAT_VERSION = 1
NAMES = (
    "general",
    "fusion",
    "between-subjects",
    "brain",
    "breathing",
    "abdomen",
    "heart",
    "group",
    "stitching",
    "classic",
)
PresetSource = str | PathLike[str] | Settings


def description(name: str) -> str:
    return str(read_json(_file(name), "preset")["description"])


def load(source: PresetSource) -> Settings:
    """A preset by its name, or from a file."""
    if isinstance(source, Settings):
        return source
    path = _file(str(source).lower()) if str(source).lower() in NAMES else Path(source)
    if not path.exists() and not path.suffix:
        nearest = difflib.get_close_matches(str(source), NAMES, 1, 0)[0]
        raise InputError(f"There is no preset {str(source)!r}; the nearest is {nearest!r}.")
    return from_stored(read_json(path, "preset file"))


def from_stored(stored: object) -> Settings:
    if not isinstance(stored, dict) or not isinstance(stored.get("settings"), dict):
        raise InputError('The preset file has no "settings": `mrfreg presets general` prints one to start from.')
    if str(stored.get("format_version", FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise InputError(f"The preset file has format version {stored['format_version']!r}: it needs a newer release.")
    known = {"format", "format_version", "description", "settings"}
    if stored.get("format") != "mrfreg-report" and (stray := sorted(set(stored) - known)):
        raise InputError(f'The preset file has {stray[0]!r} outside its "settings".')
    return Settings().changed(stored["settings"])


def as_text(settings: Settings, description: str = "") -> str:
    """A preset file with every setting spelled out, so that it means the same in any release."""
    head = {"format": "mrfreg-preset", "format_version": FORMAT_VERSION, "description": description}
    return json.dumps(head | {"settings": settings.as_dict()}, indent=2) + "\n"


def resolve(
    preset: PresetSource = "general", changes: Mapping[str, object] | None = None, model: str | None = None,
    measure: str | None = None, solver: str | None = None,
) -> Settings:  # fmt: skip
    """`measure` goes to the labelling and the refinement of a B-spline, and otherwise to the linear stage."""
    shortcuts = {"model": model, "deformable.solver": solver}
    settings = load(preset).changed({key: value for key, value in shortcuts.items() if value}).changed(changes or {})
    stages = ("deformable", "polish") if settings.deforms else ("linear",)
    chosen = {f"{stage}.measure": measure for stage in stages} | {"polish.second_measure": "none"}
    return settings.changed(chosen if measure else {}).changed(changes or {})


def _file(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.json")
