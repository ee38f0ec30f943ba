"""The nodes that a registration reads and writes, and the worker's requests that follow from them."""

from dataclasses import dataclass, fields
from typing import Any

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.image.grid import Image
from mrfreg.image.kinds import Kind
from mrfreg.transforms.plain import PlainTransform
from mrfreg.worker import protocol
from MRFRegistrationLib.nodes import markups, segments, space, transforms, volumes
from MRFRegistrationLib.nodes.space import Node

OUTPUTS = ("transform", "field", "warped")


@dataclass(frozen=True)
class Selection:
    """A mask is a label map, a region of interest or a segmentation; its segment's ID is empty for all of them."""

    fixed: Node = None
    moving: Node = None
    fixed_mask: Node = None
    moving_mask: Node = None
    fixed_segment: str = ""
    moving_segment: str = ""
    fixed_mask_ignored: bool = False
    moving_mask_ignored: bool = False
    start: Node = None
    rigid: Node = None
    stiffness_map: Node = None
    layers: Node = None
    fixed_points: Node = None
    moving_points: Node = None
    fixed_check_points: Node = None
    moving_check_points: Node = None
    fixed_contours: Node = None
    moving_contours: Node = None
    transform: Node = None
    field: Node = None
    warped: Node = None
    grid: str = "reference"
    prior: str = ""

    @property
    def inputs(self) -> list[Node]:
        names = [entry.name for entry in fields(self) if entry.default is None and entry.name not in OUTPUTS]
        return [getattr(self, name) for name in names if getattr(self, name) is not None]

    @property
    def skipped(self) -> list[Node]:
        """A node may sit under the start or under the result without that counting as where it is."""
        return [node for node in (self.transform, self.start) if node is not None]

    def problem(self) -> str | None:
        """Why these nodes cannot be registered."""
        if self.fixed is None or self.moving is None:
            return "Choose a fixed and a moving volume."
        if self.fixed == self.moving:
            return "The fixed and the moving volume are the same: choose two."
        for role, node in (("fixed", self.fixed), ("moving", self.moving)):
            if node.GetImageData() is None:
                return f"The {role} volume has no voxels."
            if node.GetImageData().GetNumberOfScalarComponents() > 1:
                return f"The {role} volume has several values in each voxel: convert it with Vector to Scalar Volume."
        if any(getattr(self, name) in self.inputs for name in OUTPUTS):
            return "An output is also an input, and would be overwritten: choose another output."
        for name, node in (("output transform", self.transform), ("start", self.start)):
            if node is not None and node.GetParentTransformNode():
                return f"The {name} is under another transform: take it out, or choose another."
            if node is not None and node in space.parents(self.fixed):
                return f"The fixed volume is under the {name}, which is for the moving one: take it out."
        if {self.fixed_points, self.moving_points} & {self.fixed_check_points, self.moving_check_points} - {None}:
            return "Points that steer the result cannot also check it: choose other checking points."
        return _unpaired(self.fixed_points, self.moving_points, "steering")

    def check_problem(self) -> str | None:
        if (self.fixed_contours is None) != (self.moving_contours is None):
            return "Choose contours on both scans, or on neither."
        return _unpaired(self.fixed_check_points, self.moving_check_points, "checking")

    def corners(self) -> list[Any]:
        """Where the corners of the fixed and of the moving volume are seen."""
        return [volumes.corners(node, self.skipped) for node in (self.fixed, self.moving)]

    def scans(self) -> protocol.Scans:
        if problem := self.problem():
            raise InputError(problem)
        return protocol.Scans(volumes.seen(self.fixed), volumes.seen(self.moving, self.skipped))

    def guidance(self) -> protocol.Guidance:
        fixed_region = self.fixed_mask and self._region(self.fixed_mask, self.fixed_segment)
        moving_region = self.moving_mask and self._region(self.moving_mask, self.moving_segment)
        return protocol.Guidance(
            fixed_mask=None if self.fixed_mask_ignored else fixed_region,
            moving_mask=None if self.moving_mask_ignored else moving_region,
            fixed_ignore=fixed_region if self.fixed_mask_ignored else None,
            moving_ignore=moving_region if self.moving_mask_ignored else None,
            rigid=self.rigid and self._region(self.rigid, ""),
            stiffness_map=self.stiffness_map and volumes.seen(self.stiffness_map, self.skipped),
            layers=self.layers and self._region(self.layers, ""),
            initial=self.start and transforms.read(self.start, volumes.seen(self.fixed).grid),
            points=self._pairs(self.fixed_points, self.moving_points),
            prior=self.prior,
        )

    def checks(self) -> protocol.Checks:
        if problem := self.check_problem():
            raise InputError(problem)
        return protocol.Checks(self._pairs(self.fixed_check_points, self.moving_check_points), self._contours())

    def wanted(self, field: bool, warped: bool) -> protocol.WantedOutputs:
        return (
            protocol.WantedOutputs(field, self.grid, volumes.kind_of(self.moving))
            if warped
            else protocol.WantedOutputs(field)
        )

    def registration(self, settings: Settings, field: bool, warped: bool, previews: bool = False) -> protocol.Register:
        """Checks that are only half set up do not hold up a run; asking for the figures says what they lack."""
        scans, guidance = self.scans(), self.guidance()
        try:
            checks = self.checks()
        except InputError:
            checks = protocol.Checks()
        return protocol.Register(scans, guidance, checks, settings, self.wanted(field, warped), previews)

    def result(self) -> tuple[protocol.Scans, PlainTransform]:
        """The two scans, and the transform as its node holds it now."""
        scans = self.scans()
        return scans, transforms.read(self.transform, scans.fixed.grid)

    def _pairs(self, fixed: Node, moving: Node) -> protocol.PointLists | None:
        if not _count(fixed):
            return None
        return protocol.PointLists(*(markups.seen(node, self.skipped).tolist() for node in (fixed, moving)))

    def _region(self, node: Node, segment: str) -> Image:
        if node.IsA("vtkMRMLSegmentationNode"):
            return segments.merged(node, segment, self.skipped)
        if node.IsA("vtkMRMLMarkupsROINode"):
            if not any(node.GetSize()):
                raise InputError("The region of interest chosen as a mask has not been drawn yet.")
            return volumes.placed(markups.box(node), space.to_world(node, self.skipped), Kind.LABELS)
        return volumes.seen(node, self.skipped)

    def _contours(self) -> list[protocol.Contours]:
        """Segments pair up by name, and label maps by value."""
        pair = self.fixed_contours, self.moving_contours
        if self.fixed_contours is None:
            return []
        if all(map(volumes.is_labels, pair)):
            return [protocol.Contours("", volumes.seen(pair[0], self.skipped), volumes.seen(pair[1], self.skipped))]
        if any(map(volumes.is_labels, pair)):
            raise InputError("Choose two segmentations or two label maps as contours, not one of each.")
        fixed, moving = (
            {segments.names(node)[key]: image for key, image in segments.seen(node, self.skipped).items()}
            for node in pair
        )
        if not fixed.keys() & moving.keys():
            raise InputError("The two segmentations have no drawn segment with the same name.")
        return [protocol.Contours(name, image, moving[name]) for name, image in fixed.items() if name in moving]


def _count(points: Node) -> int:
    return 0 if points is None else len(markups.placed_indices(points))


def _unpaired(fixed: Node, moving: Node, kind: str) -> str | None:
    if fixed is not None and fixed == moving:
        return f"The fixed and the moving {kind} points are the same list: choose two."
    if _count(fixed) != _count(moving):
        return f"There are {_count(fixed)} fixed and {_count(moving)} moving {kind} points: they must pair up."
    if _count(fixed) and markups.placed_indices(fixed) != markups.placed_indices(moving):
        return f"Some {kind} points are placed in one list and skipped in the other."
    return None
