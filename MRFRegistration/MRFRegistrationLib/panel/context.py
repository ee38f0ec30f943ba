"""What the panel's sections share: the widgets, the state, the views, the status line and the one job in flight."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from mrfreg.errors import OUT_OF_MEMORY, InputError
from mrfreg.worker import protocol
from mrfreg.worker.protocol import Reply
from MRFRegistrationLib import dependencies
from MRFRegistrationLib.client import Call, Worker
from MRFRegistrationLib.panel.display import Display
from MRFRegistrationLib.panel.state import State

_REDRAW_MS = 250
_WARNING = "QLabel { color: #7a1410; background: #fdecea; padding: 4px }"


class Context:
    def __init__(self, ui: Any, worker: Worker, state: State, refresh: Callable[[], None]) -> None:
        self.ui, self.worker, self.state, self.refresh = ui, worker, state, refresh
        self.display = Display(state)
        self.call: Call[Any] | None = None
        self.group_call: Call[Any] | None = None
        self.is_pairing = False
        """True while the user is clicking a pair of points."""
        self.updating_widgets = False
        """True while widgets are being set from the state, so that their signals are not taken for the user's."""
        self.scene_is_changing = bool(slicer.mrmlScene.IsBatchProcessing())
        """True until a load's or close's last event. Selectors refill, and signal, after the scene's flag drops."""
        self._redraw, self._show_progress = qt.QTimer(), lambda: None
        self._redraw.setSingleShot(True)
        self._redraw.connect("timeout()", lambda: self._show_progress() if self.call else None)

    @property
    def runs_group(self) -> bool:
        """A job on a group has its own copies of its inputs, so only Cancel and closing the scene end it."""
        return self.call is not None and self.call is self.group_call

    @property
    def is_registering(self) -> bool:
        return self.call is not None and isinstance(self.call.request, protocol.Register)

    def on(self, widget: Any, signal: str, action: Callable[..., None], takes_value: bool = False) -> None:
        """Calls `action` on a signal that the user caused, shows any refusal, and brings the panel up to date."""
        guarded = self.guarded(action)

        def slot(value: Any = None) -> None:
            if not self.updating_widgets and not self.scene_is_changing:
                guarded(value) if takes_value else guarded()

        widget.connect(signal, slot)

    def guarded(self, action: Callable[..., None]) -> Callable[..., None]:
        @wraps(action)
        def run(*arguments: Any) -> None:
            try:
                action(*arguments)
            except InputError as error:
                self.say(str(error), warning=True)
            except OSError as error:
                self.say(
                    _("A file could not be read or written: {strerror}.").format(strerror=error.strerror), warning=True
                )
            except MemoryError:
                self.say(OUT_OF_MEMORY, warning=True)
            finally:
                self.refresh()

        return run

    def say(self, message: str, warning: bool = False) -> None:
        show(self.ui.status, message, warning)
        self.ui.status.visible = True  # or the controls below would jump under the pointer

    def start(
        self, request: protocol.Request[Reply], doing: str, done: Callable[[Reply], None],
        progress: Callable[[protocol.Progressed], None] = lambda event: None,
        redraw: Callable[[], None] = lambda: None,
    ) -> None:  # fmt: skip
        """Runs a job in place of the one in flight.

        `progress` gets every event and must be quick. `redraw` follows a burst of them, so a slow screen skips some.
        A preview is drawn without that wait.
        """
        if not dependencies.are_present():
            raise InputError(_("The engine's packages are not installed yet: press Apply to install them."))
        if self.runs_group:
            raise InputError(_("Wait for the task on the group, or cancel it."))
        self.cancel()
        self._redraw.stop()

        def advance(event: protocol.Progressed) -> None:
            def show_progress() -> None:
                self.ui.progress.value = round(100 * event.fraction)
                self.say(f"{event.stage}…")
                redraw()

            progress(event)
            self._show_progress = show_progress
            if event.preview or not self._redraw.active:
                self._redraw.start(0 if event.preview else _REDRAW_MS)

        def finish(reply: Reply) -> None:
            self.call = None
            self.say("")
            done(reply)

        def fail(message: str) -> None:
            self.call = None
            self.display.show_result()
            raise InputError(message)

        call = Call(request, self.guarded(finish), self.guarded(fail), advance)
        self.worker.submit(call)
        self.call, self.ui.progress.value = call, 0
        self.say(f"{doing}…")

    def cancel(self, message: str = "", warning: bool = False) -> None:
        if self.call:
            self.worker.cancel(self.call)
            self.call = None
            self.say(message, warning)


def show(label: Any, text: str, warning: bool = False) -> None:
    label.text, label.visible, label.styleSheet = text, bool(text), _WARNING if warning else ""


def offer(box: Any, choices: dict[Any, str], chosen: Any) -> None:
    """Makes a combo box list the values of `choices`, and show the one whose key is `chosen`."""
    if [box.itemText(n) for n in range(box.count)] != list(choices.values()):
        box.clear()
        box.addItems(list(choices.values()))
    box.currentIndex = list(choices).index(chosen) if chosen in choices else -1
