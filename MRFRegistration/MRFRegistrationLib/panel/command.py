"""The command line that repeats what the panel would do."""

import os
import shlex

from mrfreg import presets
from mrfreg.settings import Settings
from MRFRegistrationLib.nodes import space
from MRFRegistrationLib.selection import Selection


def command_line(selection: Selection, preset: str, settings: Settings) -> tuple[str, list[str]]:
    """The command, and the made-up file names in it: of nodes that no file holds as they are seen."""
    stand_ins = []

    def file(key: str, suffix: str) -> str:
        node = getattr(selection, key)
        storage = (
            node is not None
            and not (node.IsA("vtkMRMLSegmentationNode") or node.IsA("vtkMRMLMarkupsROINode"))
            and node.GetStorageNode()
        )
        is_saved = (
            storage
            and storage.GetFileName()
            and not node.GetModifiedSinceRead()
            and not space.parents(node, selection.skipped)
        )
        if is_saved and storage.GetNumberOfFileNames() <= 1 and os.path.isfile(storage.GetFileName()):
            return str(storage.GetFileName())
        stand_ins.append(key.upper() + suffix)
        return stand_ins[-1]

    words = ["mrfreg", "register", file("fixed", ".nrrd"), file("moving", ".nrrd"), "-o", "result", "--preset", preset]
    base = presets.load(preset).as_dict()
    for key, value in settings.as_dict().items():
        words += ["--set", f"{key}={value}"] * (value != base[key])
    for role in ("fixed", "moving"):
        if getattr(selection, f"{role}_mask") is not None:
            words += [
                f"--{role}-{'ignore' if getattr(selection, f'{role}_mask_ignored') else 'mask'}",
                file(f"{role}_mask", ".nrrd"),
            ]
        if (points := getattr(selection, f"{role}_points")) is not None and points.GetNumberOfDefinedControlPoints():
            words += [f"--{role}-points", file(f"{role}_points", ".mrk.json")]
    if selection.start is not None:
        words += ["--initial", file("start", ".h5")]
    return " ".join(map(_quoted, words)), stand_ins


def _quoted(word: str) -> str:
    """For a POSIX shell, or on Windows for PowerShell: in both, nothing inside single quotes is expanded."""
    if os.name != "nt" or shlex.quote(word) == word:
        return shlex.quote(word)
    return "'" + "".join(letter * (2 if letter in "'\u2018\u2019\u201a\u201b" else 1) for letter in word) + "'"
