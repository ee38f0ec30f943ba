"""The worker's jobs on groups. They run in its own process, since Slicer has no process pool to offer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mrfreg.api.batches import batch
from mrfreg.applications.groups import atlas, congealing, sequences, stitching
from mrfreg.applications.groups.members import Lazy, scans_of
from mrfreg.applications.groups.shelf import Shelf
from mrfreg.applications.groups.template import Standing, Template
from mrfreg.geometry.grid import Image
from mrfreg.io import destination, exchange
from mrfreg.io.atlases import check_place, read_atlas, write_atlas
from mrfreg.pool import Pool
from mrfreg.progress import Listener, Progress
from mrfreg.settings import Settings

Arguments = dict[str, Any]


class GroupJobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def congeal(self, arguments: Arguments, listener: Listener) -> Arguments:
        images, scheme = self._images(arguments["images"]), arguments["scheme"]
        group = congealing.congeal(images, _settings(arguments), scheme, Pool(), Progress(listener))
        means = {"before": group.before, "after": group.after, "template": group.template.image}
        return _members(group.transforms, group.standings) | means | {"facts": group.template.facts}

    def join(self, arguments: Arguments, listener: Listener) -> Arguments:
        template = Template.of(exchange.decode(arguments["template"], self._folder), arguments["facts"])
        return _members(*congealing.join(template, scans_of(self._images(arguments["images"])), Progress(listener)))

    def build_atlas(self, arguments: Arguments, listener: Listener) -> Arguments:
        check_place(folder := Path(arguments["folder"]))
        images, labels = self._images(arguments["images"]), self._images(arguments["labels"])
        built, group = atlas.build(
            images, labels, dict(arguments["names"]), _settings(arguments), Pool(), Progress(listener)
        )
        with destination.staged(folder) as scratch:
            write_atlas(built, scratch, arguments["with_scans"])
        return {"standings": [asdict(one) for one in group.standings]}

    def segment(self, arguments: Arguments, listener: Listener) -> Arguments:
        stored, image = read_atlas(Path(arguments["folder"])), exchange.decode(arguments["image"], self._folder)
        labels, doubts = atlas.segment(stored, image, arguments["method"], Progress(listener))
        return {"labels": labels, "names": list(stored.names.items()), "doubts": doubts}

    def stitch(self, arguments: Arguments, listener: Listener) -> Arguments:
        found = stitching.stitch(self._images(arguments["images"]), _settings(arguments), Progress(listener))
        return {"image": found.image, "doubts": found.doubts}

    def sequence(self, arguments: Arguments, listener: Listener) -> Arguments:
        frames, labels = self._images(arguments["images"]), exchange.decode(arguments["labels"], self._folder)
        reference = sequences.reference_frame(arguments["reference"], len(frames))
        drawn_on = sequences.frame_of(labels, arguments["drawn_on"], reference, frames) if labels else 0
        motion = sequences.follow(frames, reference, _settings(arguments), Pool(), Progress(listener))
        return {
            "transforms": [transform.plain() for transform in motion.transforms],
            "labels": [motion.carry(labels, drawn_on, n) for n in range(len(frames) if labels else 0)],
            "doubts": motion.doubts,
            "mean": motion.mean,
        }

    def batch(self, arguments: Arguments, listener: Listener) -> dict[str, int]:
        entries = batch(arguments["table"], arguments["folder"], _settings(arguments), processes=1, progress=listener)
        return dict(Counter(entry.status for entry in entries))

    def _images(self, encoded: list[Any]) -> Lazy[Image]:
        return Lazy(len(encoded), lambda number: exchange.decode(encoded[number], self._folder))


def _settings(arguments: Arguments) -> Settings:
    return Settings().changed(arguments["settings"])


def _members(transforms: Shelf, standings: Sequence[Standing]) -> Arguments:
    return {"transforms": [one.plain() for one in transforms], "standings": [asdict(one) for one in standings]}
