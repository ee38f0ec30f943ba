"""A transform given as a result, an ITK object or a file, and what is known of the run that made it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrfreg.api.result import Result
from mrfreg.config import presets
from mrfreg.config.schema import Value
from mrfreg.config.settings import Settings
from mrfreg.evaluation.verdict import Verdict
from mrfreg.image.grid import Image
from mrfreg.io.folder_index import doubts_about
from mrfreg.io.identity import UNKNOWN, Identity
from mrfreg.io.manifest import Manifest, TransformRecord, read_report
from mrfreg.io.transforms import StoredTransform, TransformSource, read_stored_transform


@dataclass(frozen=True)
class Run:
    doubts: tuple[str, ...] = ()
    settings: Settings | None = None
    """None for a transform from elsewhere."""
    guidance: tuple[str, ...] = ()
    layers: Image | None = None
    verdict: Verdict | None = None
    frames: tuple[str, ...] = ()
    """Fingerprints of the two scans' frames of reference, if they were DICOM."""
    used: Mapping[str, Value] = field(default_factory=dict)
    target: Sequence[float] = ()

    @property
    def doubts_and_rejection(self) -> tuple[str, ...]:
        return (*self.doubts, *(self.verdict.doubts if self.verdict else ()))


def read_given(
    source: TransformSource | Result, fixed: Identity = UNKNOWN, moving: Identity = UNKNOWN, role: str = "transform"
) -> tuple[StoredTransform, Run]:
    if isinstance(source, Result):
        guidance, layers = source.checks.guidance, source.checks.layers
        run = Run(
            source.doubts,
            source.settings,
            guidance,
            layers,
            source.verdict,
            source.frames,
            source.checks.used,
            source.checks.target,
        )
        return StoredTransform(source.mapping, path=source.transform_file), run
    stored = read_stored_transform(source, role, fixed, moving)
    run = _run_beside(stored.path, stored) if stored.path else Run()
    frames = () if stored.registration else run.frames  # a DICOM registration has checked the frames itself
    return stored, replace(run, doubts=tuple(dict.fromkeys([*stored.doubts, *run.doubts])), frames=frames)


def _run_beside(path: Path, stored: StoredTransform) -> Run:
    """From the index, the manifest and the report of the file's folder, as far as they are about this transform."""
    manifest = Manifest.of(path.parent)
    digest = manifest.digest_in(path) or stored.as_stored.digest()
    record = manifest.records.get(digest, TransformRecord())
    run = Run(
        (*doubts_about(path, stored.as_stored), *record.doubts),
        verdict=None if record.rejection is None else Verdict(False, record.rejection),
        frames=tuple(record.frames),
    )
    if (report := read_report(path.parent)).get("transform_digest") != digest:
        return run
    verdict = Verdict(**report["verdict"]) if report["verdict"] else None
    return replace(
        run,
        verdict=verdict if verdict and verdict.accepted == (run.verdict is None) else run.verdict,
        settings=presets.from_stored(report) if report["settings"] else None,
        guidance=tuple(report["figures"]["guided_by"]),
        used=report.get("used", {}),
        target=report["figures"].get("target_lps_mm", ()),
    )
