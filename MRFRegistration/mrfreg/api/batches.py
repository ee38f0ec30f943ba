"""Many pairs from a table. One failure does not stop the rest, and a rerun resumes."""

import glob
import hashlib
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import asdict, astuple, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mrfreg.api import pairs
from mrfreg.api.result import Result
from mrfreg.config import presets
from mrfreg.config.schema import Value
from mrfreg.config.settings import Settings
from mrfreg.errors import Cancelled, DoubtfulResult, InputError, Notice
from mrfreg.evaluation.report_rows import UNCONFIRMED
from mrfreg.io import destination, folder_index, outputs
from mrfreg.io.batch_table import CHECKS, Row, read_rows
from mrfreg.io.dicom import is_dicom
from mrfreg.io.structures import split_names
from mrfreg.io.tables import has_columns, write_table
from mrfreg.runtime.pool import Pool
from mrfreg.runtime.progress import Listener, Progress

SUMMARY = "summary.csv"
_LATER_KEYS = (
    "subjects", "anatomy_size", "usual_strain", "deformable.widenings", "polish.correlation", "polish.force_blur",
    "polish.structure_measure",
)  # fmt: skip
_EARLIER_DEFAULTS: dict[str, Value] = {
    "deformable.measure": "mixed",
    "deformable.smoothness": 0.05,
    "polish.second_measure": "mi",
    "polish.second_weight": 0.7,
    "polish.iterations": 30,
    "polish.incompressibility": 0.15,
    "polish.smoothness": 0.03,
    "polish.bending_mm": 8.0,
    "polish.noise": 0.005,
}


@dataclass(frozen=True)
class Entry:
    """One row of the summary. `status` is sound, doubtful, failed, or waiting if the batch was interrupted."""

    pair: int = 0
    name: str = ""
    folder: str = ""
    status: str = "waiting"
    message: str = ""
    shift_mm: float | None = None
    deformation_mm: float | None = None
    landmarks_mm: float | None = None
    dice: float | None = None


def batch(
    table: str | PathLike[str], output: str | PathLike[str], preset: presets.PresetSource = "general", *,
    model: str | None = None, measure: str | None = None, settings: Mapping[str, object] | None = None,
    write: Iterable[str] = outputs.DEFAULT, processes: int | None = None, scheduler: str | None = None,
    progress: Listener | None = None,
) -> list[Entry]:  # fmt: skip
    """Registers each pair in a table. A finished pair is redone only if its inputs have changed.

    Args:
        table: A CSV file with the columns `fixed` and `moving`; docs/groups.md has the optional ones.
        output: A folder for summary.csv, with a subfolder for each pair.
        preset: A preset's name, the path of a preset file or `report.json`, or a result's `settings`. A row may
            name its own.
        model: "translation", "rigid", "similarity", "affine" or "bspline", in place of the preset's.
        measure: A similarity measure's name, in place of the preset's.
        settings: Changes to the preset by key, as in `{"stiffness": 2}`; see docs/settings.md.
        write: The outputs for each pair, as for `Result.save`.
        processes: How many local processes share the work. By default one for each core, up to four.
        scheduler: The address of a Dask scheduler, whose workers then do the work instead.
        progress: Called with each `Update`. It may raise `Cancelled`.

    Returns:
        The rows of the summary.

    Example:
        >>> failed = [row.name for row in mrfreg.batch("pairs.csv", "results") if row.status == "failed"]
    """
    folder, rows = Path(output).absolute(), read_rows(Path(table))
    usual = presets.resolve(preset, settings, model, measure)
    wanted = outputs.chosen(write)
    sources = destination.Sources({Path(table), *(path for row in rows for path in row.files.values())})
    destination.check(folder, [SUMMARY], sources)
    columns = [column.name for column in fields(Entry)]
    if (folder / SUMMARY).exists() and not has_columns(folder / SUMMARY, columns):
        raise InputError(f"The output would overwrite {folder / SUMMARY}, which is no batch's: choose another folder.")

    def task(row: Row) -> tuple[Row, Settings, Path, list[str]]:
        is_named = row.preset.lower() in presets.NAMES or "." not in row.preset
        row_preset = row.preset if is_named else Path(table).parent / row.preset
        try:
            destination.check(
                folder / row.folder,
                [file for name in wanted if name != "series" for file in outputs.FILES[name]],
                sources,
            )
            return (
                row,
                presets.resolve(row_preset, settings, model, measure) if row_preset else usual,
                folder / row.folder,
                wanted,
            )
        except InputError as error:
            return (
                replace(row, problem=str(error).replace(str(row_preset or table), "")),
                usual,
                folder / row.folder,
                wanted,
            )

    entries = [Entry(row.number, row.name, row.folder) for row in rows]
    with Pool(processes, scheduler) as pool:
        try:
            Progress(progress, f"Pair 1 of {len(rows)}").report(0)
            outcomes = pool.map(
                _run, map(task, rows), if_crashed=lambda error: Entry(status="failed", message=str(error))
            )
            for done, (row, entry) in enumerate(zip(rows, outcomes, strict=True), 1):
                entries[done - 1] = replace(entry, pair=row.number, name=row.name, folder=row.folder)
                Progress(progress, f"Pair {min(done + 1, len(rows))} of {len(rows)}").report(done / len(rows))
        finally:
            with destination.staged(folder) as scratch:
                write_table(scratch / SUMMARY, columns, map(astuple, entries))
    return entries


def _run(row: Row, settings: Settings, folder: Path, write: list[str]) -> Entry:
    try:
        if row.problem:
            raise InputError(row.problem)
        digest, as_released = _digests(row, [settings.as_dict(), _as_in_version_1(settings)], write)
        if earlier := _finished(folder, (digest, as_released)):
            return earlier
        files: dict[str, Any] = {key: path for key, path in row.files.items() if key not in CHECKS}
        series: dict[str, Any] = row.series
        checks: dict[str, Any] = {key.replace("check_", ""): path for key, path in row.files.items() if key in CHECKS}
        with warnings.catch_warnings(record=True, action="always", category=Notice) as raised:
            warnings.simplefilter("ignore", DoubtfulResult)
            result = pairs.register(preset=settings, **files, **series)
            result = pairs.evaluate(files["fixed"], files["moving"], result, **checks, **series) if checks else result
        if (folder / "batch.json").is_file():  # an interrupted write must not pass for the earlier, finished one
            folder_index.write_index(folder, "batch", {"digest": ""})
        entry = _entry(result, [str(one.message) for one in raised if one.category is Notice])
        written = [path.name for path in result.save(folder, write)]
        folder_index.write_index(folder, "batch", {"digest": digest, "files": written, "entry": asdict(entry)})
        return entry
    except Cancelled:
        raise
    except Exception as error:
        message = str(error) if isinstance(error, InputError) else f"The engine failed: {type(error).__name__}."
        for path in sorted(map(str, (*row.files.values(), folder)), key=len, reverse=True):  # it may name a patient
            message = message.replace(f": {path}", ".").replace(path, "(its file)")
        if (folder / "transform.h5").is_file():
            message += " The folder holds an earlier run's files."
        return Entry(status="failed", message=message)


def _digests(row: Row, settings: list[dict[str, Value]], write: list[str]) -> list[str]:
    """One for each way to state the settings, with the files read only once."""
    files = b""
    for key, path in row.files.items():
        file, names = split_names(path)
        files += key.encode() + "#".join(names).encode()
        for part in _files_read_for(Path(file)):
            with part.open("rb") as stream:
                files += hashlib.file_digest(stream, "sha256").digest()
    return [hashlib.sha256(repr((one, write, *row.series.items())).encode() + files).hexdigest() for one in settings]


def _as_in_version_1(settings: Settings) -> dict[str, Value]:
    """The same request as release 0.2.0 stated it, so that the rows which that release finished are kept."""
    usual = Settings().as_dict()
    return {
        key: _EARLIER_DEFAULTS.get(key, value) if value == usual[key] else value
        for key, value in settings.as_dict().items()
        if key not in _LATER_KEYS or (key != "subjects" and value != usual[key])
    }


def _files_read_for(path: Path) -> list[Path]:
    if path.is_dir() or is_dicom(path):
        from mrfreg.io.dicom.export import files_of

        return files_of(path) if path.is_dir() else [path, *filter(is_dicom, files_of(path))]
    has_partner = path.name.lower().endswith((".mhd", ".nhdr", ".hdr", ".img", ".img.gz"))
    beside = path.parent.glob(f"{glob.escape(Path(path.name.removesuffix('.gz')).stem)}.*") if has_partner else [path]
    return sorted(filter(Path.is_file, beside))


def _finished(folder: Path, digests: tuple[str, str]) -> Entry | None:
    try:
        with folder_index.reading_index(folder, "batch") as index:
            is_whole = index["digest"] in digests and all((folder / name).exists() for name in index["files"])
            return Entry(**index["entry"]) if is_whole else None
    except InputError:
        return None


def _entry(result: Result, notices: list[str]) -> Entry:
    metrics = result.figures
    deformation, landmarks, structures = (
        metrics.get("deformation_mm"),
        metrics.get("landmarks_mm"),
        [one for one in metrics.get("structures", ()) if "dice" in one],
    )
    if metrics.get("one_patient") == "unconfirmed" and not result.doubts:
        notices = [*notices, UNCONFIRMED]
    return Entry(
        status="doubtful" if result.doubts else "sound",
        message=" ".join(dict.fromkeys([*result.doubts, *notices])),
        shift_mm=round(float(np.linalg.norm(metrics["linear"]["shift_lps_mm"])), 3),
        deformation_mm=round(deformation["mean"], 3) if deformation else None,
        landmarks_mm=round(landmarks["mean"], 3) if landmarks else None,
        dice=round(float(np.mean([structure["dice"] for structure in structures])), 3) if structures else None,
    )
