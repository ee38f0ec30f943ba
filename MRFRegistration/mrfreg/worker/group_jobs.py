"""The worker's jobs on groups. They run in its own process, since Slicer has no process pool to offer."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from mrfreg.api.batches import batch
from mrfreg.groupwise import atlas, atlas_folder, congealing, sequences, stitching
from mrfreg.groupwise.members import LazyList, scans_of
from mrfreg.groupwise.template import OutlierScore, Template
from mrfreg.groupwise.transform_store import TransformStore
from mrfreg.image.grid import Image
from mrfreg.io import destination
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Progress
from mrfreg.worker import protocol


def congeal(request: protocol.Congeal, progress: Progress) -> protocol.Congealed:
    group = congealing.congeal(_lazy(request.images), request.settings, request.scheme, Pool(), progress)
    template = protocol.GroupTemplate(group.template.image, group.template.usual_agreement, group.template.settings)
    return protocol.Congealed(_members(group.transforms, group.scores), template, group.before, group.after)


def join(request: protocol.JoinGroup, progress: Progress) -> protocol.Members:
    template = Template.of(request.template.image, request.template.usual_agreement, request.template.settings)
    return _members(*congealing.join(template, scans_of(_lazy(request.images)), progress))


def build_atlas(request: protocol.BuildAtlas, progress: Progress) -> list[protocol.Score]:
    atlas_folder.check_place(folder := Path(request.folder))
    names = {label.value: label.name for label in request.names}
    built, group = atlas.build(
        _lazy(request.images), _lazy(request.label_maps), names, request.settings, Pool(), progress
    )
    with destination.staged(folder) as scratch:
        atlas_folder.write_atlas(built, scratch, request.with_scans)
    return _scores(group.scores)


def segment(request: protocol.Segment, progress: Progress) -> protocol.Segmented:
    stored = atlas_folder.read_atlas(Path(request.atlas_folder))
    label_map, doubts = atlas.segment(stored, request.image, request.method, progress)
    return protocol.Segmented(label_map, [protocol.LabelName(*label) for label in stored.names.items()], list(doubts))


def stitch(request: protocol.Stitch, progress: Progress) -> protocol.Stitched:
    stitched = stitching.stitch(_lazy(request.images), request.settings, progress)
    return protocol.Stitched(stitched.image, list(stitched.doubts))


def register_sequence(request: protocol.RegisterSequence, progress: Progress) -> protocol.RegisteredSequence:
    frames, label_map = _lazy(request.frames), request.label_map
    reference = sequences.reference_frame(request.reference, len(frames))
    drawn_on = sequences.frame_of(label_map, request.drawn_on, reference, frames) if label_map else 0
    motion = sequences.follow(frames, reference, request.settings, Pool(), progress.part(0, 0.85))
    return protocol.RegisteredSequence(
        [transform.plain() for transform in motion.transforms],
        [motion.resample_labels(label_map, drawn_on, n) for n in range(len(frames))] if label_map else [],
        [list(doubts) for doubts in motion.doubts],
        motion.mean,
        *motion.report(reference, Pool(), progress.part(0.85, 1)),
    )


def run_batch(request: protocol.RunBatch, progress: Progress) -> dict[str, int]:
    entries = batch(request.table, request.folder, request.settings, processes=1, progress=progress.listener)
    return dict(Counter(entry.status for entry in entries))


def _lazy(images: Sequence[Image]) -> LazyList[Image]:
    return LazyList(len(images), images.__getitem__)


def _members(transforms: TransformStore, scores: Iterable[OutlierScore]) -> protocol.Members:
    return protocol.Members([transform.plain() for transform in transforms], _scores(scores))


def _scores(scores: Iterable[OutlierScore]) -> list[protocol.Score]:
    return [protocol.Score(score.outlier_score, list(score.doubts)) for score in scores]
