"""Registers the synthetic head, for anyone who wants to know that the extension works in their Slicer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mrfreg.applications.phantom import demo_pair
from MRFRegistrationLib.nodes import space, volumes
from MRFRegistrationLib.results import new_node

TOLERANCE_MM = 2.0
"""One voxel of the phantom."""


def phantom_error_mm(register: Callable[..., Any]) -> float:
    """Adds the two scans and the results to the scene. The error is measured through the transform node itself."""
    *images, head = demo_pair()
    nodes = [new_node("vtkMRMLScalarVolumeNode", name) for name in ("Phantom CT", "Phantom MR", "Phantom MR on CT")]
    for node, image in zip(nodes, images, strict=False):
        volumes.fill(node, image)
        node.CreateDefaultDisplayNodes()
    field = new_node("vtkMRMLVectorVolumeNode", "Phantom displacement")
    result = register(nodes[0], nodes[1], outputVolume=nodes[2], outputDisplacementField=field)
    if result.doubts:
        raise AssertionError(" ".join(result.doubts))
    fixed, moving = head.landmarks()
    found = space.SIGNS * space.transformed(result.transform.GetTransformFromParent(), space.SIGNS * fixed)
    return float(np.linalg.norm(found - moving, axis=1).mean())
