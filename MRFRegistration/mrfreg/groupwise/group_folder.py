"""The folder that congealing writes, and that later scans join. Its index and table name no file."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mrfreg.groupwise.template import OutlierScore, Template
from mrfreg.io import folder_index
from mrfreg.io.images import read_image, save_image
from mrfreg.io.tables import write_table

FILES = ("group.json", "scores.csv", "template.nrrd", "mean.nii.gz", "mean_before.nii.gz")


def write_group(folder: Path, template: Template, scores: Sequence[OutlierScore], doubtful: dict[str, Any]) -> None:
    save_image(template.image, folder / "template.nrrd")
    members = [asdict(one) for one in scores]
    folder_index.write_index(folder, "group", template.facts | {"members": members, "doubtful": doubtful})
    rows = ((n, round(one.outlier_score, 3), " ".join(one.doubts)) for n, one in enumerate(scores, 1))
    write_table(folder / "scores.csv", ("image", "outlier_score", "doubts"), rows)


def read_group(folder: Path) -> tuple[Template, list[OutlierScore], dict[str, Any]]:
    with folder_index.reading_index(folder, "group") as index:
        scores = [OutlierScore(float(one["outlier_score"]), tuple(one["doubts"])) for one in index["members"]]
        template = Template.of_stored(read_image(folder / "template.nrrd", "group's template"), index)
        return template, scores, dict(index["doubtful"])
