"""Desktop Slicer, with the interface of the adapter's application."""

import qt
import slicer

import host

_LEVEL_COLUMN = 2


def install():
    host.script_dialogs(qt)


class Application:
    """An empty scene. `close` returns what went into the error log."""

    def __init__(self, folder):
        self.scene, self.logic = slicer.mrmlScene, slicer.app.applicationLogic()
        self.scene.Clear(0)
        self.slices = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
        self.logged_problems()

    def logged_problems(self):
        """Those since the last call."""
        slicer.app.processEvents()
        log = slicer.app.errorLogModel()
        levels = [log.data(log.index(row, _LEVEL_COLUMN)) for row in range(log.logEntryCount())]
        problems = [log.logEntryDescription(row) for row, level in enumerate(levels) if level not in ("Debug", "Info")]
        log.clear()
        return host.without_slicers_own(problems)

    def close(self):
        self.scene.Clear(0)
        host.forget()
        return self.logged_problems()
