"""PySide6 behind PythonQt's rules, and stricter: what would only print a warning in Slicer fails the test.

A Qt property reads as a value and hides its getter, unknown attributes cannot be set, enums are ints, and signals are
connected by their C++ signature.
"""

import enum
import inspect
import traceback
import types

from PySide6 import QtCore, QtUiTools, QtWidgets

import host
from adapter import widgets


def wrap(value):
    if isinstance(value, QtCore.QObject):
        return Wrapped(value)
    if isinstance(value, enum.Enum):
        return value.value
    return tuple(map(wrap, value)) if isinstance(value, list) else value


def unwrap(value):
    return value.qobject if isinstance(value, Wrapped) else value


class Wrapped:
    def __init__(self, qobject):
        object.__setattr__(self, "qobject", qobject)

    def __getattr__(self, name):
        qobject = self.qobject
        if name == "name":
            return qobject.objectName()
        if self._property(name):
            return wrap(qobject.property(name))
        is_stand_in = hasattr(qobject, "CALLABLE")
        if is_stand_in and name not in qobject.CALLABLE and not hasattr(QtWidgets.QWidget, name):
            raise AttributeError(f"{type(qobject).__name__} has no attribute named {name!r}")
        method = getattr(qobject, name)
        if isinstance(method, QtCore.SignalInstance):  # calling a signal emits it
            method = method.emit
        return lambda *arguments: wrap(method(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        found = self._property(name)
        if not found or not found.isWritable():
            raise AttributeError(f"{type(self.qobject).__name__} has no writable property {name!r}")
        expected = {"bool": bool, "int": int, "double": (int, float), "QString": str, "QStringList": list}[
            found.typeName()
        ]
        if not isinstance(value, expected):
            raise TypeError(f"{name} is a {found.typeName()}, not {value!r}")
        self.qobject.setProperty(name, value)

    def connect(self, signature, slot):
        parameters = inspect.signature(slot).parameters.values()
        count = None if any(p.kind == p.VAR_POSITIONAL for p in parameters) else len(parameters)

        def call(*arguments):
            try:
                slot(*map(wrap, arguments[:count]))
            except Exception:
                host.problems.append(traceback.format_exc())

        if signature in getattr(self.qobject, "signals", ()):
            self.qobject.signals[signature].append(call)
        else:
            assert self.qobject.metaObject().indexOfSignal(signature) >= 0, f"no signal {signature}"
            signal = getattr(self.qobject, signature.partition("(")[0])
            given = 0 if signature.endswith("()") else signature.count(",") + 1
            signal.connect((lambda: call(), lambda a: call(a), lambda a, b: call(a, b))[given])
        return True

    def _property(self, name):
        meta = self.qobject.metaObject()
        return meta.property(meta.indexOfProperty(name)) if meta.indexOfProperty(name) >= 0 else None


class WrappedClass:
    def __init__(self, kind):
        self._kind = kind

    def __call__(self, *arguments):
        return wrap(self._kind(*map(unwrap, arguments)))

    def __getattr__(self, name):
        member = getattr(self._kind, name)
        return wrap(member) if isinstance(member, enum.Enum) else lambda *given: wrap(member(*map(unwrap, given)))


class UiLoader(QtUiTools.QUiLoader):
    def createWidget(self, kind, parent=None, name=""):
        if not hasattr(widgets, kind):
            return super().createWidget(kind, parent, name)
        widget = getattr(widgets, kind)(parent)
        widget.setObjectName(name)
        widgets.alive.append(widget)
        return widget


class File(QtCore.QFile):
    def open(self, mode):
        return super().open(QtCore.QIODevice.OpenModeFlag(mode))


def module():
    """The `qt` module. A class that the panel starts to use has to be added here, and checked against Qt 5."""
    qt = types.ModuleType("qt")
    for name in ("QApplication", "QComboBox", "QDoubleSpinBox", "QLabel", "QSpinBox", "QVBoxLayout", "QWidget"):
        setattr(qt, name, WrappedClass(getattr(QtWidgets, name)))
    qt.QProcess, qt.QTimer = WrappedClass(QtCore.QProcess), WrappedClass(QtCore.QTimer)
    qt.QUiLoader, qt.QFile = WrappedClass(UiLoader), WrappedClass(File)
    return qt
