"""Puts the worker's answers into the scene."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import slicer
import vtk

from mrfreg.errors import InputError
from mrfreg.geometry.grid import Image
from mrfreg.geometry.intensity import looks_like_labels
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


def store(selection: Selection, answer: dict[str, Any]) -> None:
    """Fills the output nodes from a finished registration."""
    transforms.fill(selection.transform, answer["transform"])
    if selection.field is not None and answer["field"]:
        volumes.fill_field(selection.field, answer["field"])
        selection.field.CreateDefaultDisplayNodes()
    if selection.warped is not None and answer["warped"]:
        volumes.fill(selection.warped, _resampled_once(selection.moving, answer["warped"], selection, inverse=False))
        volumes.look_like(selection.warped, selection.moving)
    record.write(selection.transform, record.Record(answer["settings"], answer["doubts"], answer["figures"]), selection)


def _resampled_once(node: Node, found: Image, selection: Selection, inverse: bool) -> Image:
    """Under a non-linear parent the worker had a resampled copy, so its answer is made again from the original."""
    to_world = space.to_world(node, selection.skipped)
    if space.linear_part(to_world) is not None and not volumes.is_labels(node):
        return found
    chain = vtk.vtkGeneralTransform()
    chain.PostMultiply()
    chain.Concatenate(
        selection.transform.GetTransformToParent() if inverse else selection.transform.GetTransformFromParent()
    )
    chain.Concatenate(to_world.GetInverse())
    return volumes.resliced(volumes.stored(node), chain, found.grid, volumes.is_labels(node))


@dataclass(frozen=True)
class Carried:
    node: Node
    volumes_ml: dict[str, tuple[float, float]]
    """For each segment's name: its volume before and after."""


def carriage(selection: Selection, node: Node, inverse: bool) -> tuple[dict[str, Any], Callable[[Any], Carried]]:
    """The worker's arguments for carrying a node to the other scan, and the function that makes the copy."""
    name = f"{node.GetName()} on {(selection.moving if inverse else selection.fixed).GetName()}"
    cargo: dict[str, Any]
    if node.IsA("vtkMRMLSegmentationNode"):
        if not (contours := segments.seen(node, selection.skipped)):
            raise InputError("The segmentation to carry is empty.")
        cargo = {"contours": list(contours.values())}
    elif node.IsA("vtkMRMLMarkupsROINode") or node.IsA("vtkMRMLMarkupsPlaneNode"):
        raise InputError("A box or plane does not stay one under a transform: carry points, a curve or a segment.")
    elif node.IsA("vtkMRMLMarkupsNode"):
        cargo = {"points": markups.seen(node, selection.skipped)}
    else:
        image = volumes.seen(node, selection.skipped)
        if image.values.ndim > 3:
            raise InputError("Only volumes with one value in each voxel can be carried.")
        cargo = {"images": [image], "labels": volumes.is_labels(node) or looks_like_labels(image.values)}

    def finish(answer: dict[str, Any]) -> Carried:
        copy, sizes = new_node(node.GetClassName(), name), {}
        if "contours" in cargo:
            copy.SetReferenceImageGeometryParameterFromVolumeNode(selection.moving if inverse else selection.fixed)
            segments.fill(copy, node, list(contours), answer["contours"])
            for (key, before), after in zip(contours.items(), answer["contours"], strict=True):
                sizes[segments.names(node)[key]] = segments.volume_ml(before), segments.volume_ml(after)
            copy.CreateDefaultDisplayNodes()
        elif "points" in cargo:
            copy.CopyContent(node)
            markups.move(copy, np.reshape(answer["points"], (-1, 3)))
            copy.CreateDefaultDisplayNodes()
        else:
            found = answer["images"][0]
            volumes.fill(copy, found if cargo["labels"] else _resampled_once(node, found, selection, inverse))
            volumes.look_like(copy, node)
        return Carried(copy, sizes)

    return selection.result() | {"cargo": cargo, "inverse": inverse, "grid": selection.grid}, finish
