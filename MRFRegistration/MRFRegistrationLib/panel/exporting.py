"""Handing the result on, as files or as DICOM."""

import itertools
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from mrfreg.worker import protocol
from MRFRegistrationLib import record
from MRFRegistrationLib.nodes import dicom, markups, segments, space, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.checking import Checking
from MRFRegistrationLib.panel.context import Context, offer, show
from MRFRegistrationLib.selection import Selection

_FORMATS = {False: _("Files: NIfTI, NRRD and an ITK transform"), True: _("DICOM, for a planning system")}
_FILES_ONLY = {False: _("Files, since the scans are not from the DICOM database")}
_UNSOUND = _("This result is doubtful or was rejected, and what is exported will say so. Export it all the same?")


class Exporting:
    def __init__(self, context: Context, checking: Checking) -> None:
        self._context, self._state, self._ui, self._checking = context, context.state, context.ui, checking
        self._parent = ""
        self._suggested: set[str] = set()
        self._ui.exported.setMRMLScene(slicer.mrmlScene)
        context.on(
            self._ui.as_dicom, "activated(int)", lambda index: self._state.__setitem__("as_dicom", bool(index)), True
        )
        context.on(self._ui.export_all, "clicked()", self._ask)
        show(self._ui.exported_summary, "")

    def refresh(self) -> None:
        self._ui.as_dicom.enabled = can_be_dicom = self._can_be_dicom()
        offer(self._ui.as_dicom, _FORMATS if can_be_dicom else _FILES_ONLY, can_be_dicom and self._state["as_dicom"])
        self._ui.export_all.enabled = self._state.has_result and self._context.call is None

    def ticked(self) -> list[Node]:
        return list(self._ui.exported.checkedNodes())

    def suggest(self) -> None:
        """Ticks the segmentations that were drawn on the moving scan, each only once."""
        show(self._ui.exported_summary, "")
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            key, is_own = (
                f"{node.GetID()} {node.GetName()} {self._state['moving'].GetID()}",
                self._state.owner(node) == "moving",
            )
            if (
                is_own
                and node != self._state["moving_mask"]
                and not node.GetHideFromEditors()
                and key not in self._suggested
            ):
                self._suggested.add(key)
                self._ui.exported.check(node)

    def forget(self) -> None:
        self._suggested.clear()
        show(self._ui.exported_summary, "")

    def export_to(self, folder: Path) -> None:
        selection, evaluation = self._state.selection, self._checking.evaluation()
        if problem := record.mismatch(selection.transform, selection):
            raise InputError(problem)
        carried = [self._exported(node, selection) for node in self.ticked()]
        listed = {one.name for one in evaluation.checks.contours}
        more = [
            protocol.Contours(one.name, None, one.mask)
            for each in carried
            for one in each.segments
            if one.name not in listed
        ]
        evaluation = replace(
            evaluation, checks=replace(evaluation.checks, contours=[*evaluation.checks.contours, *more])
        )
        scans = [
            protocol.DicomScan(dicom.files_of(node), (space.SIGNS * np.array(corners)).tolist())
            for node, corners in zip((selection.fixed, selection.moving), selection.corners(), strict=True)
            if self._can_be_dicom() and self._state["as_dicom"]
        ]
        digest = record.digest(selection.transform)

        def finish(reply: protocol.Written) -> None:
            show(
                self._ui.exported_summary,
                "\n".join(
                    [_("Wrote {names} to {folder}.").format(names=", ".join(reply.names), folder=folder), *reply.notes]
                ),
            )
            self._checking.keep_figures(selection, digest, reply.evaluated)
            self._context.say(_("Exported."))

        show(self._ui.exported_summary, "")
        request = protocol.Export(evaluation, str(folder), selection.wanted(False, True), carried, scans)
        self._context.start(request, _("Exporting"), finish)

    def _can_be_dicom(self) -> bool:
        return all(dicom.is_in_database(self._state[role]) for role in ("fixed", "moving"))

    def _ask(self) -> None:
        """Each export gets a folder of its own, so that nothing is overwritten or left over."""
        known = record.current(self._state.selection)
        is_unsound = known.doubts or (known.verdict and not known.verdict["accepted"])
        if is_unsound and not slicer.util.confirmOkCancelDisplay(_UNSOUND):
            return
        if parent := qt.QFileDialog.getExistingDirectory(
            self._ui.export_all, _("Export to a new folder within"), self._parent
        ):
            self._parent = parent
            stem = f"registration-{datetime.now():%Y%m%d-%H%M%S}"
            names = (stem + (f"-{count}" if count > 1 else "") for count in itertools.count(1))
            self.export_to(next(Path(parent, name) for name in names if not Path(parent, name).exists()))

    def _exported(self, node: Node, selection: Selection) -> protocol.Exported:
        if self._state.owner(node) == "fixed" or node in (selection.warped, selection.ignored, selection.held):
            raise InputError(_("{name} is already on the fixed scan: untick it.").format(name=node.GetName()))
        if node.IsA("vtkMRMLSegmentationNode"):
            drawn = [
                protocol.Drawn((one := node.GetSegmentation().GetSegment(key)).GetName(), list(one.GetColor()), image)
                for key, image in segments.seen(node, selection.skipped).items()
            ]
            if not drawn:
                raise InputError(_("{name} is empty: untick it.").format(name=node.GetName()))
            return protocol.Exported(drawn)
        if node.IsA("vtkMRMLMarkupsNode"):
            labels = [node.GetNthControlPointLabel(n) for n in markups.placed_indices(node)]
            return protocol.Exported(points=markups.seen(node, selection.skipped).tolist(), labels=labels)
        image = volumes.seen(node, selection.skipped)
        if image.values.ndim > 3:
            raise InputError(_("Only volumes with one value in each voxel can be carried."))
        return protocol.Exported(image=image, kind=volumes.kind_of(node), dicom_files=dicom.files_of(node))
