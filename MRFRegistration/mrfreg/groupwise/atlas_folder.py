"""An atlas as a folder of ordinary files. The training scans in it keep neither their names nor their headers."""

from pathlib import Path

from mrfreg.errors import InputError
from mrfreg.groupwise.atlas import Atlas, Example
from mrfreg.groupwise.members import LazyList
from mrfreg.groupwise.template import Template
from mrfreg.io import folder_index
from mrfreg.io.images import read_image, save_image
from mrfreg.io.itk_transform_file import write_transform
from mrfreg.io.transforms import read_transform


def check_place(folder: Path) -> None:
    if folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"An atlas needs a folder of its own, and {folder} is not empty.")


def write_atlas(atlas: Atlas, folder: Path, with_scans: bool) -> None:
    save_image(atlas.template.image, folder / "mean.nrrd")
    save_image(atlas.variance, folder / "variance.nrrd")
    for value, probability in zip(atlas.names, atlas.probabilities, strict=True):
        save_image(probability, folder / "probabilities" / f"{value}.nrrd")
    for number, example in enumerate(atlas.examples if with_scans else (), 1):
        subfolder = folder / "scans" / str(number)
        save_image(example.image, subfolder / "image.nrrd")
        save_image(example.labels, subfolder / "labels.nrrd")
        write_transform(example.transform, example.image.dimension, subfolder / "transform.h5")
    contents = {"labels": dict(atlas.names), "scans": len(atlas.examples) * with_scans}
    folder_index.write_index(folder, "atlas", contents | atlas.template.facts)


def read_atlas(folder: Path) -> Atlas:
    def example(number: int) -> Example:
        subfolder = folder / "scans" / str(number + 1)
        image, labels = (read_image(subfolder / f"{name}.nrrd", f"atlas's {name}") for name in ("image", "labels"))
        return Example(image, labels, read_transform(subfolder / "transform.h5", "atlas's transform"))

    with folder_index.reading_index(folder, "atlas") as index:
        names = {int(value): str(name) for value, name in index["labels"].items()}
        paths = [folder / "probabilities" / f"{value}.nrrd" for value in names]
        return Atlas(
            Template.of_stored(read_image(folder / "mean.nrrd", "atlas's mean"), index),
            read_image(folder / "variance.nrrd", "atlas's variance"),
            names,
            LazyList(len(paths), lambda number: read_image(paths[number], "atlas's probability map")),
            LazyList(int(index["scans"]), example),
        )
