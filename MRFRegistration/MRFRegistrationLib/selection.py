"""The nodes that a registration reads and writes, and the worker's requests that follow from them."""

from dataclasses import dataclass, fields
from typing import Any

from slicer.i18n import tr as _

from mrfreg.config.settings import Settings
from mrfreg.errors import InputError
from mrfreg.image.grid import Image
from mrfreg.image.kinds import Kind
from mrfreg.image.segmentation import plain_name
from mrfreg.transforms.plain import PlainTransform
from mrfreg.worker import protocol
from MRFRegistrationLib.nodes import dicom, markups, segments, space, transforms, volumes
from MRFRegistrationLib.nodes.space import Node

OUTPUTS = ("transform", "field", "warped")
ALL_PAIRED, ONE_NAMED = "all", "name:"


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
    ignored: Node = None
    held: Node = None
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
    guiding: str = ""
    """Which contours guide the result: none, `ALL_PAIRED`, or `ONE_NAMED` and a name."""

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
            return _("Choose a fixed and a moving volume.")
        if self.fixed == self.moving:
            return _("The fixed and the moving volume are the same: choose two.")
        for role, node in (("fixed", self.fixed), ("moving", self.moving)):
            if node.GetImageData() is None:
                return _("The {role} volume has no voxels.").format(role=role)
            if node.GetImageData().GetNumberOfScalarComponents() > 1:
                return _(
                    "The {role} volume has several values in each voxel: convert it with Vector to Scalar Volume."
                ).format(role=role)
        if any(getattr(self, name) in self.inputs for name in OUTPUTS):
            return _("An output is also an input, and would be overwritten: choose another output.")
        for name, node in (("output transform", self.transform), ("start", self.start)):
            if node is not None and node.GetParentTransformNode():
                return _("The {name} is under another transform: take it out, or choose another.").format(name=name)
            if node is not None and node in space.parents(self.fixed):
                return _("The fixed volume is under the {name}, which is for the moving one: take it out.").format(
                    name=name
                )
        if {self.fixed_points, self.moving_points} & {self.fixed_check_points, self.moving_check_points} - {None}:
            return _("Points that steer the result cannot also check it: choose other checking points.")
        return _unpaired(self.fixed_points, self.moving_points, "steering")

    def check_problem(self) -> str | None:
        if self.fixed_contours is not None and self.moving_contours is None:
            return _("Choose contours on the moving scan too.")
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
            fixed_ignore=self._joined(fixed_region if self.fixed_mask_ignored else None, self.ignored),
            moving_ignore=moving_region if self.moving_mask_ignored else None,
            rigid=self._joined(self.rigid and self._region(self.rigid, ""), self.held),
            stiffness_map=self.stiffness_map and volumes.seen(self.stiffness_map, self.skipped),
            layers=self.layers and self._region(self.layers, ""),
            initial=self.start and transforms.read(self.start, volumes.seen(self.fixed).grid),
            points=self._pairs(self.fixed_points, self.moving_points),
            prior=self.prior,
            contours=self._guiding_contours(),
        )

    def checks(self, tolerances: dict[str, float] | None = None) -> protocol.Checks:
        if problem := self.check_problem():
            raise InputError(problem)
        points = self._pairs(self.fixed_check_points, self.moving_check_points)
        return protocol.Checks(points, self._contours(), tolerances, dicom.have_one_patient_id(self.fixed, self.moving))

    def wanted(self, field: bool, warped: bool) -> protocol.WantedOutputs:
        return (
            protocol.WantedOutputs(field, self.grid, volumes.kind_of(self.moving))
            if warped
            else protocol.WantedOutputs(field)
        )

    def registration(
        self,
        settings: Settings,
        field: bool,
        warped: bool,
        previews: bool = False,
        tolerances: dict[str, float] | None = None,
    ) -> protocol.Register:
        """Checks that are only half set up do not hold up a run; asking for the figures says what they lack."""
        scans, guidance = self.scans(), self.guidance()
        try:
            checks = self.checks(tolerances)
        except InputError:
            checks = protocol.Checks(has_one_patient_id=dicom.have_one_patient_id(self.fixed, self.moving))
        return protocol.Register(scans, guidance, checks, settings, self.wanted(field, warped), previews)

    def result(self) -> tuple[protocol.Scans, PlainTransform]:
        """The two scans, and the transform as its node holds it now."""
        scans = self.scans()
        return scans, transforms.read(self.transform, scans.fixed.grid)

    def _pairs(self, fixed: Node, moving: Node) -> protocol.PointLists | None:
        if not _count(fixed):
            return None
        return protocol.PointLists(*(markups.seen(node, self.skipped).tolist() for node in (fixed, moving)))

    def paired_names(self) -> list[str]:
        """Of the segments that both sets of contours have."""
        if any(node is None or volumes.is_labels(node) for node in (self.fixed_contours, self.moving_contours)):
            return []
        moving = set(map(plain_name, segments.names(self.moving_contours).values()))
        return [name for name in segments.names(self.fixed_contours).values() if plain_name(name) in moving]

    def _guiding_contours(self) -> list[protocol.Contours]:
        if not self.guiding:
            return []
        chosen = [one for one in self._contours() if one.fixed and self.guiding in (ALL_PAIRED, ONE_NAMED + one.name)]
        if not chosen:
            raise InputError(_("The contours chosen to guide the result are not drawn on both scans."))
        return chosen

    def _joined(self, region: Image | None, places: Node) -> Image | None:
        more = None if places is None else self._region(places, "")
        return segments.joined([region, more]) if region and more else region or more

    def _region(self, node: Node, segment: str) -> Image:
        if node.IsA("vtkMRMLSegmentationNode"):
            return segments.merged(node, segment, self.skipped)
        if node.IsA("vtkMRMLMarkupsROINode"):
            if not any(node.GetSize()):
                raise InputError(_("The region of interest chosen as a mask has not been drawn yet."))
            return volumes.placed(markups.box(node), space.to_world(node, self.skipped), Kind.LABELS)
        return volumes.seen(node, self.skipped)

    def _contours(self) -> list[protocol.Contours]:
        """Segments pair up by name, and label maps by value."""
        pair = self.fixed_contours, self.moving_contours
        if self.moving_contours is None:
            return []
        if all(node is None or volumes.is_labels(node) for node in pair):
            fixed_map = self.fixed_contours and volumes.seen(self.fixed_contours, self.skipped)
            return [protocol.Contours("", fixed_map, volumes.seen(self.moving_contours, self.skipped))]
        if any(node is not None and volumes.is_labels(node) for node in pair):
            raise InputError(_("Choose two segmentations or two label maps as contours, not one of each."))
        fixed, moving = ({} if node is None else self._by_name(node) for node in pair)
        if self.fixed_contours is not None and not fixed.keys() & moving.keys():
            raise InputError(_("The two segmentations have no drawn segment with the same name."))
        partners = {key: fixed.get(key, (name, None)) for key, (name, image) in moving.items()}
        return [protocol.Contours(name, partner, moving[key][1]) for key, (name, partner) in partners.items()]

    def _by_name(self, node: Node) -> dict[str, tuple[str, Image]]:
        names, drawn = segments.names(node), segments.seen(node, self.skipped)
        found = {plain_name(names[key]): (names[key], image) for key, image in drawn.items()}
        if len(found) < len(drawn):
            raise InputError(_("Two segments of one segmentation have the same name: rename one."))
        return found


def _count(points: Node) -> int:
    return 0 if points is None else len(markups.placed_indices(points))


def _unpaired(fixed: Node, moving: Node, kind: str) -> str | None:
    if fixed is not None and fixed == moving:
        return _("The fixed and the moving {kind} points are the same list: choose two.").format(kind=kind)
    if _count(fixed) != _count(moving):
        return _("There are {count} fixed and {other_count} moving {kind} points: they must pair up.").format(
            count=_count(fixed), other_count=_count(moving), kind=kind
        )
    if _count(fixed) and markups.placed_indices(fixed) != markups.placed_indices(moving):
        return _("Some {kind} points are placed in one list and skipped in the other.").format(kind=kind)
    return None
