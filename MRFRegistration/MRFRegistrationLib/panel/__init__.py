"""The module's panel: its sections, and how they follow the scene."""

from collections.abc import Callable
from functools import partial
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from mrfreg.errors import InputError
from MRFRegistrationLib.client import Worker
from MRFRegistrationLib.nodes import transforms, volumes
from MRFRegistrationLib.nodes.space import Node
from MRFRegistrationLib.panel.carrying import Carrying
from MRFRegistrationLib.panel.checking import Checking
from MRFRegistrationLib.panel.context import Context
from MRFRegistrationLib.panel.exporting import Exporting
from MRFRegistrationLib.panel.groups import Groups
from MRFRegistrationLib.panel.history import History
from MRFRegistrationLib.panel.inputs import Inputs
from MRFRegistrationLib.panel.nudging import Nudging
from MRFRegistrationLib.panel.pairing import Pairing
from MRFRegistrationLib.panel.places import Places
from MRFRegistrationLib.panel.priors import Priors
from MRFRegistrationLib.panel.running import Running
from MRFRegistrationLib.panel.signing import Signing
from MRFRegistrationLib.panel.state import NODES, State
from MRFRegistrationLib.panel.steering import Steering
from MRFRegistrationLib.panel.tuning import Tuning
from MRFRegistrationLib.panel.watch import Watch


class Panel:
    def __init__(self, form: Any, worker: Worker, parameter_node: Callable[[], Node]) -> None:
        self.form, self.ui, self.state = form, slicer.util.childWidgetVariables(form), State(parameter_node)
        self.context = context = Context(self.ui, worker, self.state, self.refresh)
        context.updating_widgets = True
        self._placed: tuple[Any, ...] = ()
        self._inputs_before: list[Node] = []
        self._removing: tuple[Node, list[str]] | None = None
        self.running = Running(context, self._finished)
        self.inputs, self.tuning = Inputs(context, self.running.changed), Tuning(context, self.running.changed)
        self.checking, self.signing = Checking(context), Signing(context)
        self.exporting = Exporting(context, self.checking)
        self.steering = Steering(context, self.running, self.exporting.ticked)
        self.nudging = Nudging(context, self.running, self.checking, self._finished)
        self.pairings = (
            Pairing(context, "points", self.ui.add_pair, lambda: self.running.changed(self.state.has_result)),
            Pairing(context, "check_points", self.ui.add_check_pair, self.checking.remeasure),
        )
        self.places = Places(context, self.running, self.pairings[0])
        self.history, self.carrying = History(context, self.running, self.checking.show_view), Carrying(context)
        self.priors = Priors(context, self.running.changed)
        self.groups = Groups(context, self.running.when_installed)
        context.display.contours = self.exporting.ticked
        self._steps = self.ui.check_section, self.ui.steer_section, self.ui.export_section
        for number, step in enumerate(self._steps):
            context.on(step, "contentsCollapsed(bool)", partial(self._step_toggled, number), True)
        context.on(self.ui.undo_correction, "clicked()", self.history.restore_latest)
        segment_events = slicer.vtkSegmentation.SegmentAdded, slicer.vtkSegmentation.SegmentRemoved
        moved = slicer.vtkMRMLTransformableNode.TransformModifiedEvent
        self._selected = Watch(
            [vtk.vtkCommand.ModifiedEvent, moved, *segment_events], context.guarded(self._input_modified)
        )
        scene = slicer.mrmlScene
        reactions = {
            scene.StartBatchProcessEvent: self._scene_changing,
            scene.StartCloseEvent: self._scene_closing,
            scene.EndBatchProcessEvent: self._scene_settled,
            scene.NodeAboutToBeRemovedEvent: self._node_going,
            scene.NodeRemovedEvent: self._node_gone,
        }
        self._tags = [scene.AddObserver(event, reaction) for event, reaction in reactions.items()]
        context.say("")
        context.updating_widgets = False
        self.refresh()

    def enter(self) -> None:
        self.context.guarded(self.running.warm_up)()
        self.context.guarded(self.inputs.suggest_pair)()

    def exit(self) -> None:
        self.checking.pause()
        self.history.pause()

    def cleanup(self) -> None:
        self.exit()
        self.running.halt()
        self.context.worker.close()
        self.context.updating_widgets = True
        for tag in self._tags:
            slicer.mrmlScene.RemoveObserver(tag)
        self._selected.follow()
        for section in (self.steering, self.checking, *self.pairings):
            section.cleanup()

    def refresh(self) -> None:
        """Sets every widget from the state."""
        if self.context.updating_widgets or self.context.scene_is_changing:
            return
        self.context.updating_widgets = True
        try:
            self._selected.follow(
                *(self.state[role + part] for role in ("fixed", "moving") for part in ("", "_mask", "_contours"))
            )
            self._input_modified()
            for section in (
                self.inputs,
                self.tuning,
                self.steering,
                self.priors,
                *self.pairings,
                self.checking,
                self.signing,
                self.places,
                self.nudging,
                self.exporting,
                self.running,
                self.history,
                self.carrying,
                self.groups,
            ):
                section.refresh()
        except InputError as error:
            self.ui.apply.enabled = False
            self.context.say(str(error), warning=True)
        finally:
            self.context.updating_widgets = False

    def _step_toggled(self, number: int, is_collapsed: bool) -> None:
        """One step is open at a time, which keeps it beside the status line."""
        for step in () if is_collapsed else (*self._steps[:number], *self._steps[number + 1 :]):
            step.collapsed = True

    def _finished(self) -> None:
        self.history.add()
        self.steering.hide_handles()
        self.nudging.hide_handles()
        self.exporting.suggest()
        if not self.state["live"]:
            self.ui.check_section.collapsed = False
        self.checking.show_view()

    def _input_modified(self) -> None:
        selection = self.state.selection
        before, self._placed = self._placed, (selection.fixed, selection.moving, selection.corners())
        if before[:2] == self._placed[:2] and before != self._placed and not self.context.updating_widgets:
            self.running.changed()
            if self.state["twin"] is not None:
                self.context.display.show_result()

    def _scene_closing(self, scene: Any, event: str) -> None:
        was_busy = self.context.call is not None
        self.running.halt()
        self.context.worker.close()
        volumes.forget_resampled()
        self.exporting.forget()
        self.ui.plot.text = self.ui.carried_summary.text = self.groups.report_page = ""
        self.context.say(_("The run was cancelled, because the scene was closed.") if was_busy else "", warning=True)

    def _scene_changing(self, scene: Any, event: str) -> None:
        self.context.scene_is_changing = True
        self._inputs_before = self.state.selection.inputs

    def _scene_settled(self, scene: Any, event: str) -> None:
        self.context.scene_is_changing = False
        if self.context.call and not self.context.runs_group and self.state.selection.inputs != self._inputs_before:
            self.running.halt()
            self.context.say(_("The run was cancelled, because another scene's selections were loaded."), warning=True)
        for node in slicer.util.getNodesByClass("vtkMRMLTransformNode"):
            transforms.keep_linear(node)
        self.refresh()
        if self.state.has_result and self.state["twin"] is None:  # a scene was loaded; the twin is not saved in it
            self.context.guarded(self.context.display.show_result)()

    @vtk.calldata_type(vtk.VTK_OBJECT)  # type: ignore[untyped-decorator]
    def _node_going(self, scene: Any, event: str, node: Node) -> None:
        """A selector that loses its node moves on to another, which must not be taken for the user's choice."""
        keys = [] if scene.IsClosing() else [key for key in NODES if self.state[key] == node]
        if not keys:
            return
        call = None if self.context.runs_group else self.context.call
        if call and (node in self.state.selection.inputs or not self.context.is_registering):
            self.running.halt()
            self.context.say(_("The run was cancelled, because something it needs was deleted."), warning=True)
        if {"fixed", "moving"} & set(keys) and not self.context.runs_group:  # the worker holds a copy of the scan
            self.context.worker.close()
        self._removing, self.context.updating_widgets = (node, keys), True

    @vtk.calldata_type(vtk.VTK_OBJECT)  # type: ignore[untyped-decorator]
    def _node_gone(self, scene: Any, event: str, node: Node) -> None:
        if self._removing and self._removing[0] == node:
            keys, self._removing = self._removing[1], None
            for key in keys:
                if key in ("fixed", "moving"):
                    self.inputs.release(key)
                self.state[key] = None
            self.context.updating_widgets = False
            self.context.guarded(lambda: None if scene.IsBatchProcessing() else self.context.display.show_result())()
