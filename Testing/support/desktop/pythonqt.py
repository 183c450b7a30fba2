"""PySide6 objects that behave as PythonQt's. Errors that PythonQt only prints are added to ``recorded_errors``."""

import enum
import inspect
import os
import sys
import traceback
import types

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import shiboken6
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

APPLICATION = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
recorded_errors = []
_CONVERSIONS = {"QString": str, "int": int, "double": float, "bool": bool}


class _Pixmap(types.SimpleNamespace):
    pass


def wrap(value):
    if isinstance(value, list):
        return tuple(map(wrap, value))
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, QtCore.QObject):
        return Wrapper(value)
    if isinstance(value, QtGui.QPalette):
        return types.SimpleNamespace(color=lambda role: value.color(QtGui.QPalette.ColorRole(role)))
    if isinstance(value, QtGui.QPixmap):  # PythonQt takes a number for an enum
        scaled = value.scaledToWidth
        return _Pixmap(
            wrapped=value,
            fill=value.fill,
            save=value.save,
            scaledToWidth=lambda width, mode: scaled(width, QtCore.Qt.TransformationMode(mode)),
        )
    return value


def unwrap(value):
    return value.__dict__["wrapped"] if isinstance(value, Wrapper | _Pixmap) else value


class Wrapper:
    def __init__(self, wrapped):
        self.__dict__["wrapped"] = wrapped

    def __getattr__(self, name):
        wrapped = self._get_qobject()
        if qt_property := self._find_property("objectName" if name == "name" else name):
            return wrap(qt_property.read(wrapped))
        if name.startswith("set") and (qt_property := self._find_property(name[3].lower() + name[4:])):
            return lambda value: setattr(self, qt_property.name(), value)
        # The Python attributes of a stand-in widget are hidden, unless they are listed in its CALLS.
        if not hasattr(_get_qt_base_class(wrapped), name) and name not in getattr(wrapped, "CALLS", ()):
            raise AttributeError(f"{type(wrapped).__name__} has no attribute named {name!r}")
        member = getattr(wrapped, name)
        if isinstance(member, QtCore.SignalInstance):
            signature = max((s for s in self._list_signals() if s.startswith(name + "(")), key=len)
            return types.SimpleNamespace(connect=lambda slot: self.connect(signature, slot))
        return lambda *arguments: wrap(member(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        qt_property = self._find_property(name)
        if not qt_property or not qt_property.isWritable():
            raise AttributeError(f"{type(self._get_qobject()).__name__} has no writable property {name!r}")
        qt_property.write(self._get_qobject(), _CONVERSIONS.get(qt_property.typeName(), unwrap)(value))

    def findChild(self, class_name, name):
        child = self._get_qobject().findChild(QtCore.QObject, name)
        return wrap(child) if child is not None and child.inherits(class_name) else None

    def connect(self, signature, slot):
        wrapped = self._get_qobject()
        if signature not in self._list_signals():
            recorded_errors.append(f"{type(wrapped).__name__} has no signal {signature}")
            return False
        name, parameters = signature[:-1].split("(")
        argument_count = min(parameters.count(",") + bool(parameters), _get_max_argument_count(slot))

        def call_slot(*arguments):
            try:
                slot(*map(wrap, arguments[:argument_count]))
            except Exception:
                recorded_errors.append(traceback.format_exc())

        signal = getattr(wrapped, name)
        (signal[bool] if parameters == "bool" and name == "clicked" else signal).connect(call_slot)
        return True

    def _list_signals(self):
        meta = _get_qt_base_class(self._get_qobject()).staticMetaObject
        methods = (meta.method(index) for index in range(meta.methodCount()))
        signatures = [m.methodSignature().data().decode() for m in methods if m.methodType() == m.MethodType.Signal]
        return [*signatures, *getattr(self._get_qobject(), "SIGNALS", ())]

    def _find_property(self, name):
        meta = self._get_qobject().metaObject()
        index = meta.indexOfProperty(name)
        is_inherited = _get_qt_base_class(self._get_qobject()).staticMetaObject.indexOfProperty(name) >= 0
        return meta.property(index) if is_inherited or index >= meta.propertyOffset() else None

    def _get_qobject(self):
        if not shiboken6.isValid(wrapped := self.__dict__["wrapped"]):
            raise ValueError("the wrapped C++ object has been destroyed")
        return wrapped


def _get_qt_base_class(wrapped):
    return getattr(wrapped, "BASE", type(wrapped))


def _get_max_argument_count(slot):
    kinds = [parameter.kind for parameter in inspect.signature(slot).parameters.values()]
    return sys.maxsize if inspect.Parameter.VAR_POSITIONAL in kinds else len(kinds)


class ClassWrapper:
    def __init__(self, wrapped):
        self._wrapped = wrapped

    def __call__(self, *arguments, **keywords):
        if keywords:
            raise ValueError("constructors take no keyword arguments")
        return wrap(self._wrapped(*map(unwrap, arguments)))

    def __getattr__(self, name):
        member = getattr(self._wrapped, name)
        if isinstance(member, enum.EnumType | enum.Enum):
            return ClassWrapper(member) if isinstance(member, type) else member.value
        return lambda *arguments: wrap(member(*map(unwrap, arguments)))


def get_qt_class(name):
    for module in (QtCore, QtGui, QtWidgets, QtUiTools):
        if name.startswith("Q") and hasattr(module, name):
            return ClassWrapper(getattr(module, name))
    raise AttributeError(f"qt has no attribute {name!r}")
