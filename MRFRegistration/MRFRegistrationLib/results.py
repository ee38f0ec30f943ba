"""Puts the worker's answers into the scene."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.image.grid import Image
from mrfreg.transforms.plain import PlainTransform
from mrfreg.worker import protocol
from MRFRegistrationLib import record
from MRFRegistrationLib.nodes import markups, segments, space, transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.selection import Selection


def new_node(kind: str, name: str) -> Node:
    scene = slicer.mrmlScene
    return scene.AddNewNodeByClass(kind, scene.GenerateUniqueName(name))


def with_outputs(selection: Selection, field: bool, warped: bool) -> Selection:
    """Creates and names the transform, and those other outputs that are wanted, where there are none yet."""
    stem = f"{selection.moving.GetName()} to {selection.fixed.GetName()}"
    wanted = {
        "transform": (True, "vtkMRMLTransformNode", f"{stem} transform"),
        "field": (field, "vtkMRMLVectorVolumeNode", f"{stem} displacement"),
        "warped": (warped, selection.moving.GetClassName(), stem),
    }
    missing = {
        name: spec for name, (is_wanted, *spec) in wanted.items() if is_wanted and getattr(selection, name) is None
    }
    return replace(selection, **{name: new_node(*spec) for name, spec in missing.items()})


def record_of(reply: protocol.Registered) -> record.Record:
    return record.Record(reply.settings.as_dict(), reply.doubts, reply.metrics)


def store(selection: Selection, transform: PlainTransform, outputs: protocol.Outputs, known: record.Record) -> None:
    """Fills the output nodes from a finished registration."""
    transforms.fill(selection.transform, transform)
    if selection.field is not None and outputs.field:
        volumes.fill_field(selection.field, outputs.field)
    if selection.warped is not None and outputs.warped:
        volumes.fill(selection.warped, _resampled_once(selection.moving, outputs.warped, selection, inverse=False))
        volumes.look_like(selection.warped, selection.moving)
    record.write(selection.transform, known, selection)


def _resampled_once(node: Node, resampled: Image, selection: Selection, inverse: bool) -> Image:
    """Under a non-linear parent the worker had a resampled copy, so its answer is made again from the original."""
    to_world = space.to_world(node, selection.skipped)
    if space.linear_part(to_world) is not None:
        return resampled
    chain = vtk.vtkGeneralTransform()
    chain.PostMultiply()
    chain.Concatenate(
        selection.transform.GetTransformToParent() if inverse else selection.transform.GetTransformFromParent()
    )
    chain.Concatenate(to_world.GetInverse())
    return volumes.resliced(volumes.stored(node), chain, resampled.grid, volumes.kind_of(node))


@dataclass(frozen=True)
class Carried:
    node: Node
    volumes_ml: dict[str, tuple[float, float]]
    """For each segment's name: its volume before and after."""


def transforming(
    selection: Selection, node: Node, inverse: bool
) -> tuple[protocol.ApplyTransform, Callable[[protocol.Transformable], Carried]]:
    """The request that takes a node to the other scan, and the function that makes the copy from the reply."""
    reference = selection.moving if inverse else selection.fixed
    name, contours = f"{node.GetName()} on {reference.GetName()}", {}
    if node.IsA("vtkMRMLSegmentationNode"):
        if not (contours := segments.seen(node, selection.skipped)):
            raise InputError(_("The segmentation to carry is empty."))
        inputs = protocol.Transformable(contours=list(contours.values()))
    elif markups.is_shape(node):
        inputs = protocol.Transformable(points=markups.seen_axes(node, selection.skipped).tolist(), is_rigid=True)
    elif node.IsA("vtkMRMLMarkupsNode"):
        inputs = protocol.Transformable(points=markups.seen(node, selection.skipped).tolist())
    else:
        image = volumes.seen(node, selection.skipped)
        if image.values.ndim > 3:
            raise InputError(_("Only volumes with one value in each voxel can be carried."))
        inputs = protocol.Transformable(image, volumes.kind_of(node))

    def make_copy(reply: protocol.Transformable) -> Carried:
        copy, sizes = new_node(node.GetClassName(), name), {}
        if reply.contours:
            copy.SetReferenceImageGeometryParameterFromVolumeNode(reference)
            segments.fill(copy, node, list(contours), reply.contours)
            for (key, before), after in zip(contours.items(), reply.contours, strict=True):
                sizes[segments.names(node)[key]] = segments.volume_ml(before), segments.volume_ml(after)
            copy.CreateDefaultDisplayNodes()
        elif reply.image:
            volumes.fill(copy, _resampled_once(node, reply.image, selection, inverse))
            volumes.look_like(copy, node)
        else:
            copy.CopyContent(node)
            (markups.move_axes if markups.is_shape(node) else markups.move)(copy, np.array(reply.points).reshape(-1, 3))
            copy.CreateDefaultDisplayNodes()
        return Carried(copy, sizes)

    return protocol.ApplyTransform(*selection.result(), inputs, inverse, selection.grid), make_copy
