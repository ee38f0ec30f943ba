"""The application around the scene: `slicer.app`, the scripted module base classes, and dialogs."""

import os
import sys
import time
import types
import unittest
from pathlib import Path

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import slicer
import slicer.util
import vtk
from PySide6 import QtCore, QtWidgets

from adapter import pythonqt, widgets

MODULE_FOLDER = Path(__file__).parents[2] / "MRFRegistration"
questions = []
"""Every confirmation that was asked for."""
replies = []
"""What the user will answer to the next ones."""


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        pass

    def resourcePath(self, name):
        return str(MODULE_FOLDER / "Resources" / name)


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
        self.last_message = message


def install():
    """Call before importing the module."""
    if "qt" in sys.modules:
        return
    sys.modules["qt"] = pythonqt.module()
    base = sys.modules["slicer.ScriptedLoadableModule"] = types.ModuleType("slicer.ScriptedLoadableModule")
    vars(base).update({name: kind for name, kind in globals().items() if name.startswith("ScriptedLoadableModule")})
    install.application = QtWidgets.QApplication([])

    def confirm(text):
        questions.append(text)
        return replies.pop(0)

    slicer.util.confirmOkCancelDisplay = confirm


class Application:
    """A fresh scene with the logics that Slicer would give it. `close` returns whatever went wrong unnoticed."""

    def __init__(self, folder):
        self.log = vtk.vtkStringOutputWindow()
        vtk.vtkOutputWindow.SetInstance(self.log)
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
        self.slices = slicer.vtkMRMLSliceCompositeNode()
        self.slices.SetSingletonTag("Red")
        self.scene.AddNode(self.slices)
        slicer.app = types.SimpleNamespace(
            slicerUserSettingsFilePath=str(folder / "Slicer.ini"), applicationLogic=lambda: self.logic
        )
        slicer.modules = types.SimpleNamespace(
            segmentations=types.SimpleNamespace(logic=lambda: self._logics["Segmentations"])
        )
        self._noise = len(self.log.GetOutput())

    def close(self):
        for widget in widgets.alive:
            if isinstance(widget, widgets.qMRMLNodeComboBox):
                widget.detach()
        problems = [*pythonqt.problems, *filter(None, [self.log.GetOutput()[self._noise :].strip()])]
        for pending in (widgets.alive, pythonqt.problems, pythonqt.answers, questions, replies):
            pending.clear()
        return problems


def run_until(condition, seconds=240):
    """Runs Qt's event loop. The limit only keeps a broken test from hanging."""
    end = time.monotonic() + seconds
    while not condition():
        assert not pythonqt.problems, pythonqt.problems[0]
        assert time.monotonic() < end, "the condition never came true"
        QtWidgets.QApplication.processEvents(QtCore.QEventLoop.AllEvents, 20)
        time.sleep(0.002)
