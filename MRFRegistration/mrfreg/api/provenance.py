"""A transform given as a result, an ITK object or a file, and what is known of the run that made it."""

from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from mrfreg.api.result import Result
from mrfreg.config import presets
from mrfreg.config.settings import Settings
from mrfreg.image.grid import Image
from mrfreg.io.folder_index import doubts_about
from mrfreg.io.text import read_json
from mrfreg.io.transforms import TransformSource, read_transform
from mrfreg.transforms.transform import Transform


@dataclass(frozen=True)
class Run:
    doubts: tuple[str, ...]
    settings: Settings | None = None
    guidance: tuple[str, ...] = ()
    layers: Image | None = None


def run_behind(source: TransformSource | Result, mapping: Transform) -> Run | None:
    """What is known of the run that made a transform: for a file, from the report beside it if that is about it."""
    if isinstance(source, Result):
        return Run(source.doubts, source.settings, source.checks.guidance, source.checks.layers)
    if isinstance(source, sitk.Transform):
        return None
    if doubts := doubts_about(Path(source), mapping):
        return Run(doubts)
    if not (path := Path(source).with_name("report.json")).is_file():
        return None
    stored = read_json(path, "report beside the transform")
    if not isinstance(stored, dict) or stored.get("transform_digest") != mapping.digest() or not stored.get("settings"):
        return None
    return Run(tuple(stored["doubts"]), presets.from_stored(stored), tuple(stored["figures"]["guided_by"]))


def mapping_of(transform: TransformSource | Result) -> Transform:
    return transform.mapping if isinstance(transform, Result) else read_transform(transform)
