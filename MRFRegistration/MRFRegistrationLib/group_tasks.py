"""The jobs on groups: the worker's arguments from the nodes, and new nodes from its answer."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import slicer

from mrfreg.errors import InputError
from mrfreg.geometry.grid import Image
from mrfreg.settings import Settings
from MRFRegistrationLib.nodes import labels, transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.results import new_node

_TEMPLATE, _TEMPLATE_VERSION = "MRFRegistration.Template", 1
_BROWSER = "vtkMRMLSequenceBrowserNode"
_DOUBTS = "MRFRegistration.Doubts"


@dataclass(frozen=True)
class Made:
    words: str
    doubts: Sequence[str]
    shown: Node = None


@dataclass(frozen=True)
class Task:
    job: str
    arguments: dict[str, Any]
    finish: Callable[[Any], Made]


def congeal(scans: Sequence[Node], settings: Settings, scheme: str) -> Task:
    names = [scan.GetName() for scan in scans]

    def finish(answer: dict[str, Any]) -> Made:
        _volume("Group mean before", answer["before"])
        facts = answer["facts"] | {"format_version": _TEMPLATE_VERSION}
        _volume("Group template", answer["template"]).SetAttribute(_TEMPLATE, json.dumps(facts))
        words = "Made the means, a transform for each volume, and a table of outlier scores."
        return Made(words, _members(names, answer), _volume("Group mean", answer["after"]))

    return Task("congeal", {"images": _images(scans), "settings": settings.as_dict(), "scheme": scheme}, finish)


def join(scans: Sequence[Node], template: Node) -> Task:
    if template is None or not template.GetAttribute(_TEMPLATE):
        raise InputError("Choose the Group template that congealing made.")
    facts, names = json.loads(template.GetAttribute(_TEMPLATE)), [scan.GetName() for scan in scans]
    if facts["format_version"] != _TEMPLATE_VERSION:
        raise InputError("This scene was saved by a newer release of MRFRegistration: update the extension.")
    arguments = {"images": _images(scans), "template": volumes.seen(template), "facts": facts}
    return Task("join", arguments, lambda answer: Made("Made a transform for each volume.", _members(names, answer)))


def build_atlas(scans: Sequence[Node], maps: Sequence[Node], settings: Settings, folder: str, with_scans: bool) -> Task:
    images, maps, titles = _images(scans), labels.partners(scans, maps), [scan.GetName() for scan in scans]
    names = labels.names_in(maps)
    drawn = [labels.seen(node, names, image.grid) for node, image in zip(maps, images, strict=True)]
    arguments = {"images": images, "labels": drawn, "names": list(names.items()), "settings": settings.as_dict()}
    arguments |= {"folder": folder, "with_scans": with_scans}
    return Task("build_atlas", arguments, lambda answer: Made("The atlas was saved.", _scores(titles, answer)))


def segment(scans: Sequence[Node], folder: str, method: str) -> Task:
    if len(scans) != 1:
        raise InputError("Choose one volume to segment.")
    name = scans[0].GetName()

    def finish(answer: dict[str, Any]) -> Made:
        node = new_node("vtkMRMLSegmentationNode", f"{name} segmentation")
        node.CreateDefaultDisplayNodes()
        is_there = scans[0].GetScene() and slicer.mrmlScene.IsNodePresent(scans[0])
        if is_there:
            node.SetReferenceImageGeometryParameterFromVolumeNode(scans[0])
        labels.fill(node, answer["labels"], dict(answer["names"]))
        _keep_doubts(node, answer["doubts"])
        return Made(f"Made {node.GetName()}.", answer["doubts"], scans[0] if is_there else None)

    return Task("segment", {"image": _images(scans)[0], "folder": folder, "method": method}, finish)


def stitch(scans: Sequence[Node], settings: Settings) -> Task:
    def finish(answer: dict[str, Any]) -> Made:
        node = _volume("Stitched", answer["image"])
        _keep_doubts(node, answer["doubts"])
        return Made(f"Made {node.GetName()}.", answer["doubts"], node)

    return Task("stitch", {"images": _images(scans), "settings": settings.as_dict()}, finish)


def sequence(node: Node, settings: Settings, reference: int | str, contours: Node, drawn_on: int) -> Task:
    frames = [] if node is None else [node.GetNthDataNode(n) for n in range(node.GetNumberOfDataNodes())]
    if not frames or not frames[0].IsA("vtkMRMLScalarVolumeNode"):
        raise InputError("Choose a sequence of volumes.")
    images, places, title = _images(frames), [node.GetNthIndexValue(n) for n in range(len(frames))], node.GetName()
    browsers = [one for one in slicer.util.getNodesByClass(_BROWSER) if one.IsSynchronizedSequenceNode(node, True)]
    if any((proxy := browser.GetProxyNode(node)) and proxy.GetParentTransformNode() for browser in browsers):
        raise InputError("The sequence's volume is under a transform: take it out, and its contours too.")
    grid = images[min(drawn_on, len(images) - 1)].grid
    drawn, fill_contours = (None, volumes.fill) if contours is None else labels.combined(contours, grid)

    def beside(suffix: str, kind: Any, parts: Sequence[Any], fill: Callable[[Node, Any], None]) -> Node:
        """A sequence with the same index, which plays in step with the volumes."""
        made = new_node("vtkMRMLSequenceNode", f"{title} {suffix}")
        for part in ("IndexName", "IndexUnit", "IndexType", "NumericIndexValueTolerance"):
            getattr(made, f"Set{part}")(getattr(node, f"Get{part}")())
        for place, part in zip(places, parts, strict=True):
            fill(item := kind(), part)
            made.SetDataNodeAtValue(item, place)
        for browser in filter(slicer.mrmlScene.IsNodePresent, browsers):
            browser.AddSynchronizedSequenceNode(made)
        return made

    def finish(answer: dict[str, Any]) -> Made:
        doubts = [f"Frame {number}: {doubt}" for number, own in enumerate(answer["doubts"]) for doubt in own]
        made = [beside("transforms", slicer.vtkMRMLTransformNode, answer["transforms"], transforms.fill)]
        _keep_doubts(made[0], doubts)
        made += [beside("contours", type(contours), answer["labels"], fill_contours)] if drawn else []
        made += [_volume(f"{title} mean", answer["mean"])] if answer["mean"] else []
        return Made(f"Made {', '.join(one.GetName() for one in made)}.", doubts)

    arguments = {"images": images, "labels": drawn, "drawn_on": drawn_on, "reference": reference}
    return Task("sequence", arguments | {"settings": settings.as_dict()}, finish)


def batch(table: str, folder: str, settings: Settings) -> Task:
    def finish(counts: dict[str, int]) -> Made:
        unsound = [f"{count} {status}: see summary.csv." for status, count in counts.items() if status != "sound"]
        return Made(f"{counts.get('sound', 0)} of {sum(counts.values())} pairs look sound.", unsound)

    return Task("batch", {"table": table, "folder": folder, "settings": settings.as_dict()}, finish)


def _images(scans: Sequence[Node]) -> list[Image]:
    images = [volumes.seen(scan) for scan in scans]
    if not images or any(image.values.ndim > 3 for image in images):
        raise InputError("Choose the volumes, each with one value in each voxel.")
    return images


def _volume(name: str, image: Image) -> Node:
    node = new_node("vtkMRMLScalarVolumeNode", name)
    volumes.fill(node, image)
    node.CreateDefaultDisplayNodes()
    return node


def _members(names: Sequence[str], answer: dict[str, Any]) -> list[str]:
    for name, transform, standing in zip(names, answer["transforms"], answer["standings"], strict=True):
        transforms.fill(node := new_node("vtkMRMLTransformNode", f"{name} to group"), transform)
        _keep_doubts(node, standing["doubts"])
    return _scores(names, answer)


def _scores(names: Sequence[str], answer: dict[str, Any]) -> list[str]:
    """Makes their table, and returns the doubts."""
    table = new_node("vtkMRMLTableNode", "Outlier scores")
    standings = list(zip(names, answer["standings"], strict=True))
    for title in ("Volume", "Outlier score", "Doubts"):
        table.AddColumn().SetName(title)
    for name, one in standings:
        row = table.AddEmptyRow()
        for column, text in enumerate((name, f"{one['outlier_score']:.2f}", " ".join(one["doubts"]))):
            table.SetCellText(row, column, text)
    return [f"{name}: {doubt}" for name, one in standings for doubt in one["doubts"]]


def _keep_doubts(node: Node, doubts: Sequence[str]) -> None:
    """So that they outlast the panel's message: the Data module shows a node's attributes."""
    if doubts:
        node.SetAttribute(_DOUBTS, " ".join(doubts))
