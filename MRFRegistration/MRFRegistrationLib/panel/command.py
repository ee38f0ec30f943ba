"""The command line that repeats what the panel would do."""

import os
import shlex

from mrfreg.config import presets
from mrfreg.config.settings import Settings
from MRFRegistrationLib.nodes import space
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.selection import ALL_PAIRED, ONE_NAMED, Selection


def command_line(selection: Selection, preset: str, settings: Settings) -> tuple[str, list[str]]:
    """The command, and the made-up file names in it: of nodes that no file holds as they are seen."""
    stand_ins = []

    def file(key: str, suffix: str) -> str:
        if path := _file_of(getattr(selection, key), selection):
            return path
        stand_ins.append(key.upper() + suffix)
        return stand_ins[-1]

    words = ["mrfreg", "register", file("fixed", ".nrrd"), file("moving", ".nrrd"), "-o", "result", "--preset", preset]
    base = presets.load(preset).as_dict()
    for key, value in settings.as_dict().items():
        if value != base[key]:
            words += ["--set", f"{key}={value}"]
    for role in ("fixed", "moving"):
        if getattr(selection, f"{role}_mask") is not None:
            words += [
                f"--{role}-{'ignore' if getattr(selection, f'{role}_mask_ignored') else 'mask'}",
                file(f"{role}_mask", ".nrrd"),
            ]
        if (points := getattr(selection, f"{role}_points")) is not None and points.GetNumberOfDefinedControlPoints():
            words += [f"--{role}-points", file(f"{role}_points", ".mrk.json")]
    others = {
        "start": ("--initial", ".h5"),
        "rigid": ("--rigid", ".nrrd"),
        "held": ("--rigid", ".nrrd"),
        "ignored": ("--fixed-ignore", ".nrrd"),
        "layers": ("--layers", ".nrrd"),
        "stiffness_map": ("--stiffness-map", ".nrrd"),
    }
    for key, (flag, suffix) in others.items():
        if getattr(selection, key) is not None:
            words += [flag, file(key, suffix)]
    for role in ("fixed", "moving") if selection.guiding else ():
        chosen = "" if selection.guiding == ALL_PAIRED else "#" + selection.guiding.removeprefix(ONE_NAMED)
        words += [f"--{role}-structures", file(f"{role}_contours", ".seg.nrrd") + chosen]
    if selection.prior:
        words += ["--prior", selection.prior]
    return " ".join(map(_quoted, words)), stand_ins


def _file_of(node: Node, selection: Selection) -> str | None:
    """The one file that holds the node as it is seen, in a form that the command line reads."""
    if node is None or node.IsA("vtkMRMLSegmentationNode") or node.IsA("vtkMRMLMarkupsROINode"):
        return None
    storage = node.GetStorageNode()
    if storage is None or storage.GetNumberOfFileNames() > 1 or not os.path.isfile(storage.GetFileName() or ""):
        return None
    return None if node.GetModifiedSinceRead() or space.parents(node, selection.skipped) else str(storage.GetFileName())


def _quoted(word: str) -> str:
    """For a POSIX shell, or on Windows for PowerShell: in both, nothing inside single quotes is expanded."""
    if os.name != "nt" or shlex.quote(word) == word:
        return shlex.quote(word)
    return "'" + "".join(letter * (2 if letter in "'\u2018\u2019\u201a\u201b" else 1) for letter in word) + "'"
