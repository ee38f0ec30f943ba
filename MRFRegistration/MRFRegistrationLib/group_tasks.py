"""The jobs on groups: the worker's request from the nodes, and new nodes from its reply."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import slicer
from slicer.i18n import tr as _

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.image.grid import Image
from mrfreg.worker import protocol
from mrfreg.worker.protocol import Reply
from MRFRegistrationLib.nodes import labels, transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.record import NEWER_SCENE
from MRFRegistrationLib.results import new_node

_TEMPLATE, _TEMPLATE_VERSION = "MRFRegistration.Template", 1
_BROWSER = "vtkMRMLSequenceBrowserNode"
_DOUBTS = "MRFRegistration.Doubts"


@dataclass(frozen=True)
class Made:
    words: str
    doubts: Sequence[str]
    shown: Node = None
    report_page: str = ""


@dataclass(frozen=True)
class Task(Generic[Reply]):
    request: protocol.Request[Reply]
    finish: Callable[[Reply], Made]


def congeal(scans: Sequence[Node], settings: Settings, scheme: str) -> Task[protocol.Congealed]:
    names = [scan.GetName() for scan in scans]

    def finish(reply: protocol.Congealed) -> Made:
        _volume("Group mean before", reply.mean_before)
        facts = {
            "usual_agreement": reply.template.usual_agreement,
            "settings": reply.template.settings.as_dict(),
            "format_version": _TEMPLATE_VERSION,
        }
        _volume("Group template", reply.template.image).SetAttribute(_TEMPLATE, json.dumps(facts))
        words = _("Made the means, a transform for each volume, and a table of outlier scores.")
        return Made(words, _members(names, reply.members), _volume("Group mean", reply.mean_after))

    return Task(protocol.Congeal(_images(scans), settings, scheme), finish)


def join(scans: Sequence[Node], node: Node) -> Task[protocol.Members]:
    if node is None or not node.GetAttribute(_TEMPLATE):
        raise InputError(_("Choose the Group template that congealing made."))
    facts, names = json.loads(node.GetAttribute(_TEMPLATE)), [scan.GetName() for scan in scans]
    if facts["format_version"] != _TEMPLATE_VERSION:
        raise InputError(NEWER_SCENE)
    template = protocol.GroupTemplate(
        volumes.seen(node), facts["usual_agreement"], Settings().changed(facts["settings"])
    )
    request = protocol.JoinGroup(_images(scans), template)
    return Task(request, lambda members: Made(_("Made a transform for each volume."), _members(names, members)))


def build_atlas(
    scans: Sequence[Node], maps: Sequence[Node], settings: Settings, folder: str, with_scans: bool
) -> Task[list[protocol.Score]]:
    images, maps, titles = _images(scans), labels.partners(scans, maps), [scan.GetName() for scan in scans]
    names = labels.names_in(maps)
    drawn = [labels.seen(node, names, image.grid) for node, image in zip(maps, images, strict=True)]
    named = [protocol.LabelName(*label) for label in names.items()]
    request = protocol.BuildAtlas(images, drawn, named, settings, folder, with_scans)
    return Task(request, lambda scores: Made(_("The atlas was saved."), _scores(titles, scores)))


def segment(scans: Sequence[Node], folder: str, method: str) -> Task[protocol.Segmented]:
    if len(scans) != 1:
        raise InputError(_("Choose one volume to segment."))
    name = scans[0].GetName()

    def finish(reply: protocol.Segmented) -> Made:
        node = new_node("vtkMRMLSegmentationNode", f"{name} segmentation")
        node.CreateDefaultDisplayNodes()
        is_there = scans[0].GetScene() and slicer.mrmlScene.IsNodePresent(scans[0])
        if is_there:
            node.SetReferenceImageGeometryParameterFromVolumeNode(scans[0])
        labels.fill(node, reply.label_map, {label.value: label.name for label in reply.names})
        _keep_doubts(node, reply.doubts)
        return Made(_("Made {name}.").format(name=node.GetName()), reply.doubts, scans[0] if is_there else None)

    return Task(protocol.Segment(_images(scans)[0], folder, method), finish)


def stitch(scans: Sequence[Node], settings: Settings) -> Task[protocol.Stitched]:
    def finish(reply: protocol.Stitched) -> Made:
        node = _volume(_("Stitched"), reply.image)
        _keep_doubts(node, reply.doubts)
        return Made(_("Made {name}.").format(name=node.GetName()), reply.doubts, node)

    return Task(protocol.Stitch(_images(scans), settings), finish)


def sequence(
    node: Node, settings: Settings, reference: int | str, contours: Node, drawn_on: int
) -> Task[protocol.RegisteredSequence]:
    frames = [] if node is None else [node.GetNthDataNode(n) for n in range(node.GetNumberOfDataNodes())]
    if not frames or not frames[0].IsA("vtkMRMLScalarVolumeNode"):
        raise InputError(_("Choose a sequence of volumes."))
    images, places, title = _images(frames), [node.GetNthIndexValue(n) for n in range(len(frames))], node.GetName()
    browsers = [one for one in slicer.util.getNodesByClass(_BROWSER) if one.IsSynchronizedSequenceNode(node, True)]
    if any((proxy := browser.GetProxyNode(node)) and proxy.GetParentTransformNode() for browser in browsers):
        raise InputError(_("The sequence's volume is under a transform: take it out, and its contours too."))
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

    def finish(reply: protocol.RegisteredSequence) -> Made:
        doubts = [
            _("Frame {number}: {doubt}").format(number=number, doubt=doubt)
            for number, reasons in enumerate(reply.doubts)
            for doubt in reasons
        ]
        made = [beside("transforms", slicer.vtkMRMLTransformNode, reply.transforms, transforms.fill)]
        _keep_doubts(made[0], doubts)
        made += [beside("contours", type(contours), reply.label_maps, fill_contours)] if drawn else []
        made += [_volume(f"{title} mean", reply.mean)] if reply.mean else []
        words = _("Made {name}. The worst frame is {worst_frame}.").format(
            name=", ".join(one.GetName() for one in made), worst_frame=reply.worst_frame
        )
        return Made(words, doubts, report_page=reply.report_page)

    return Task(protocol.RegisterSequence(images, settings, reference, drawn, drawn_on), finish)


def batch(table: str, folder: str, settings: Settings) -> Task[dict[str, int]]:
    def finish(counts: dict[str, int]) -> Made:
        unsound = [
            _("{count} {status}: see summary.csv.").format(count=count, status=status)
            for status, count in counts.items()
            if status != "sound"
        ]
        return Made(
            _("{count} of {other_count} pairs look sound.").format(
                count=counts.get("sound", 0), other_count=sum(counts.values())
            ),
            unsound,
        )

    return Task(protocol.RunBatch(table, folder, settings), finish)


def _images(scans: Sequence[Node]) -> list[Image]:
    images = [volumes.seen(scan) for scan in scans]
    if not images or any(image.values.ndim > 3 for image in images):
        raise InputError(_("Choose the volumes, each with one value in each voxel."))
    return images


def _volume(name: str, image: Image) -> Node:
    node = new_node("vtkMRMLScalarVolumeNode", name)
    volumes.fill(node, image)
    node.CreateDefaultDisplayNodes()
    return node


def _members(names: Sequence[str], members: protocol.Members) -> list[str]:
    for name, transform, score in zip(names, members.transforms, members.scores, strict=True):
        transforms.fill(node := new_node("vtkMRMLTransformNode", f"{name} to group"), transform)
        _keep_doubts(node, score.doubts)
    return _scores(names, members.scores)


def _scores(names: Sequence[str], scores: Sequence[protocol.Score]) -> list[str]:
    """Makes their table, and returns the doubts."""
    table = new_node("vtkMRMLTableNode", _("Outlier scores"))
    for title in (_("Volume"), _("Outlier score"), _("Doubts")):
        table.AddColumn().SetName(title)
    for name, score in zip(names, scores, strict=True):
        row = table.AddEmptyRow()
        for column, text in enumerate((name, f"{score.outlier_score:.2f}", " ".join(score.doubts))):
            table.SetCellText(row, column, text)
    return [f"{name}: {doubt}" for name, score in zip(names, scores, strict=True) for doubt in score.doubts]


def _keep_doubts(node: Node, doubts: Sequence[str]) -> None:
    """So that they outlast the panel's message: the Data module shows a node's attributes."""
    if doubts:
        node.SetAttribute(_DOUBTS, " ".join(doubts))
