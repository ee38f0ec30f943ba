"""The application around the scene: `slicer.app`, the scripted module base classes, and dialogs."""

import logging.handlers
import os
import sys
import types
import unittest

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import slicer
import slicer.util
import vtk
from PySide6 import QtWidgets

import host
from adapter import pythonqt, widgets

PYTHON_SLICER = f"""#!{sys.executable}
import subprocess, sys
status = subprocess.run([sys.executable, *sys.argv[1:]]).returncode
sys.exit(status if status >= 0 else "error: [python-real] exit abnormally - Report the problem.")
"""
"""Like Slicer's launcher, it starts the real Python as a child, and hides how that died."""


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass

    def _onModuleAboutToBeUnloaded(self, name):
        self.cleanup()

    def resourcePath(self, name):
        return str(host.MODULE_FOLDER / "Resources" / name)


class ScriptedLoadableModuleLogic:
    def getParameterNode(self):
        name = type(self).__name__.removesuffix("Logic")
        if node := slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLScriptedModuleNode"):
            return node
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(name)
        node.SetAttribute("ModuleName", name)
        return slicer.mrmlScene.AddNode(node)


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        pass


def install():
    """Call before importing the module."""
    if "qt" in sys.modules:
        return
    sys.modules["qt"] = pythonqt.module()
    base = sys.modules["slicer.ScriptedLoadableModule"] = types.ModuleType("slicer.ScriptedLoadableModule")
    vars(base).update({name: kind for name, kind in globals().items() if name.startswith("ScriptedLoadableModule")})
    i18n = sys.modules["slicer.i18n"] = types.ModuleType("slicer.i18n")
    i18n.tr, i18n.translate = lambda text: text, lambda context, text: text
    slicer.dicomDatabase = None
    install.application = QtWidgets.QApplication([])
    host.script_dialogs(sys.modules["qt"])
    slicer.util.saveScene = lambda path: slicer.mrmlScene.WriteToMRB(path)
    slicer.util.loadScene = lambda path: slicer.mrmlScene.ReadFromMRB(path, False)


class Application:
    """A fresh scene with the logics that Slicer would give it. `close` returns whatever went wrong unnoticed."""

    def __init__(self, folder):
        self.log = vtk.vtkStringOutputWindow()
        vtk.vtkOutputWindow.SetInstance(self.log)
        self._records = logging.handlers.BufferingHandler(sys.maxsize)
        self._records.setLevel(logging.WARNING)
        logging.getLogger().addHandler(self._records)
        (folder / "bin").mkdir()
        (folder / "bin" / "PythonSlicer").write_text(PYTHON_SLICER)
        (folder / "bin" / "PythonSlicer").chmod(0o755)
        self._path, os.environ["PATH"] = os.environ["PATH"], f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        cache, manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(folder / "cache"))
        manager.SetCacheManager(cache)
        self.scene.SetDataIOManager(manager)
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.scene)
        self._logics = {
            "Colors": slicer.vtkMRMLColorLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
            "Sequences": slicer.vtkSlicerSequencesLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
        }
        for name, logic in self._logics.items():
            logic.SetMRMLApplicationLogic(self.logic)
            self.logic.SetModuleLogic(name, logic)
            logic.SetMRMLScene(self.scene)
        self._logics["Colors"].AddDefaultColorNodes()
        layout = self._add_red_view()
        slicer.app = types.SimpleNamespace(
            slicerUserSettingsFilePath=str(folder / "Slicer.ini"),
            majorVersion=5,
            minorVersion=12,
            applicationLogic=lambda: self.logic,
            layoutManager=lambda: layout,
            processEvents=QtWidgets.QApplication.processEvents,
        )
        slicer.modules = types.SimpleNamespace(
            segmentations=types.SimpleNamespace(logic=lambda: self._logics["Segmentations"])
        )
        self._noise = len(self.log.GetOutput())

    def _add_red_view(self):
        """A real slice logic, and the layout manager that holds it."""
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        view, views = slicer.vtkMRMLSliceLogic(), vtk.vtkCollection()
        view.SetMRMLApplicationLogic(self.logic)
        view.SetMRMLScene(self.scene)
        view.AddSliceNode("Red")
        view.GetSliceNode().SetDefaultOrientation("Axial")
        view.GetSliceNode().SetOrientationToDefault()
        view.ResizeSliceNode(64, 64)
        views.AddItem(view)
        self.logic.SetSliceLogics(views)
        self.slices = view.GetSliceCompositeNode()
        widget = pythonqt.wrap(widgets.qMRMLSliceWidget(self.slices))
        return types.SimpleNamespace(
            sliceViewNames=lambda: ("Red",), sliceWidget={"Red": widget}.get, mrmlSliceLogics=lambda: views
        )

    def logged_problems(self):
        """What Slicer's error log would have gained since the last call."""
        from_vtk, self._noise = self.log.GetOutput()[self._noise :].strip(), len(self.log.GetOutput())
        from_python = [record.getMessage() for record in self._records.buffer]
        self._records.flush()
        return host.without_slicers_own([*from_python, *from_vtk.split("\n\n")])

    def close(self):
        for widget in widgets.alive:
            if isinstance(widget, widgets.qMRMLNodeComboBox):
                widget.detach()
        widgets.alive.clear()
        problems = [*host.problems, *self.logged_problems()]
        host.forget()
        logging.getLogger().removeHandler(self._records)
        os.environ["PATH"] = self._path
        return problems
