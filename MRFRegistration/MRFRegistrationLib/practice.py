"""A synthetic pair to practise on."""

import numpy as np

from mrfreg import phantom
from mrfreg.image.grid import Grid, Image
from mrfreg.runtime.arrays import Array
from MRFRegistrationLib.nodes import segments, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.results import new_node

APART_MM = np.array([40.0, -300.0, 600.0])
"""Two scanners' coordinates have nothing to do with each other."""


def add_phantom(warp_mm: float = 4.0, apart_mm: Array = APART_MM) -> tuple[Node, Node, phantom.Head]:
    """The CT, the MR, and the head that the MR shows before it is moved by `apart_mm`."""
    ct, mr, head = phantom.demo_pair(warp_mm=warp_mm)
    nodes = new_node("vtkMRMLScalarVolumeNode", "Phantom CT"), new_node("vtkMRMLScalarVolumeNode", "Phantom MR")
    shift = np.eye(4)
    shift[:3, 3] = apart_mm
    for node, image in zip(nodes, (ct, Image(mr.values, Grid(mr.grid.shape, shift @ mr.grid.matrix))), strict=True):
        volumes.fill(node, image)
        node.CreateDefaultDisplayNodes()
    return *nodes, head


def add_tumour(mr: Node, head: phantom.Head) -> Node:
    tissues = head.tissues(head.grid((2.0, 2.0, 2.0)))
    node = new_node("vtkMRMLSegmentationNode", "Phantom MR contours")
    node.SetReferenceImageGeometryParameterFromVolumeNode(mr)
    inside = (tissues.values == phantom.TUMOUR).astype(np.uint8)
    segments.add(node, "Tumour", Image(inside, tissues.grid), (0.9, 0.2, 0.2))
    node.CreateDefaultDisplayNodes()
    return node
