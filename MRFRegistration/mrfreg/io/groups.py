"""The folder that congealing writes, and that later scans join. Its index and table name no file."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mrfreg.applications.groups.template import Standing, Template
from mrfreg.io import stored
from mrfreg.io.images import read_image, save_image
from mrfreg.io.tables import write_table

FILES = ("group.json", "scores.csv", "template.nrrd", "mean.nii.gz", "mean_before.nii.gz")


def write_group(folder: Path, template: Template, standings: Sequence[Standing], doubtful: dict[str, Any]) -> None:
    save_image(template.image, folder / "template.nrrd")
    members = [asdict(one) for one in standings]
    stored.write_index(folder, "group", template.facts | {"members": members, "doubtful": doubtful})
    rows = ((n, round(one.outlier_score, 3), " ".join(one.doubts)) for n, one in enumerate(standings, 1))
    write_table(folder / "scores.csv", ("image", "outlier_score", "doubts"), rows)


def read_group(folder: Path) -> tuple[Template, list[Standing], dict[str, Any]]:
    with stored.reading_index(folder, "group") as index:
        standings = [Standing(float(one["outlier_score"]), tuple(one["doubts"])) for one in index["members"]]
        template = Template.of(read_image(folder / "template.nrrd", "group's template"), index)
        return template, standings, dict(index["doubtful"])
