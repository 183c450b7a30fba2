"""Loads a scripted module from its directory as Slicer does, and simulates user input to its widgets."""

import importlib.util
import json
import os
import sys
import types
import unittest
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import slicer
import vtk
from packaging.requirements import Requirement

from support.desktop import python_slicer, pythonqt, widgets
from support.mrml import MrmlApplication
from support.waiting import wait_until


def create_module(name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def open_desktop(name, monkeypatch, directory):
    """Yield a ``Desktop`` with the module ``name`` open. Then close it, and assert that Qt recorded no error."""
    pythonqt.recorded_errors.clear()
    desktop = Desktop(monkeypatch, directory)
    desktop.open_module(Path(__file__).resolve().parents[3] / name, name)
    yield desktop
    desktop.close()
    assert pythonqt.recorded_errors == []


def read_pip_constraints():
    paths = (Path(url2pathname(urlparse(uri).path)) for uri in os.environ["PIP_CONSTRAINT"].split())
    return "\n".join(path.read_text() for path in paths)


class ModuleMetadata:
    __slots__ = ("acknowledgementText", "categories", "contributors", "dependencies", "helpText", "title")


class Desktop(MrmlApplication):
    def __init__(self, monkeypatch, directory):
        """``directory`` is an empty directory for the interpreter's launcher."""
        super().__init__()
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.dialog_paths = []
        """The paths that the next file dialogs return."""
        self.missing_packages = set(python_slicer.NOT_BUNDLED)
        self.installs = []
        self.accepts_installs = True
        self.is_testing = False
        """Slicer was started with --testing."""
        self.during_torch_install = lambda: None
        self._missing_modules_path = directory / "missing.json"
        self._mark_installed()
        launcher = directory / "PythonSlicer"
        command = f'"{sys.executable}" "{python_slicer.__file__}" "{self._missing_modules_path}"'
        launcher.write_text(f'#!/bin/sh\nexec {command} "$1"')
        launcher.chmod(0o755)
        monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)
        dialogs = types.SimpleNamespace(
            **dict.fromkeys(("getOpenFileName", "getSaveFileName", "getExistingDirectory"), self._answer_file_dialog)
        )
        self.qt = create_module("qt", QFileDialog=dialogs, __getattr__=pythonqt.get_qt_class)
        torch_logic = types.SimpleNamespace(installTorch=self._install_torch)
        for fake_module in (
            self.qt,
            create_module("ctk"),
            create_module("PyTorchUtils", PyTorchUtilsLogic=lambda: torch_logic),
            create_module("slicer.packaging", pip_check=self._pip_check, pip_ensure=self._pip_ensure),
            create_module("slicer.ScriptedLoadableModule", **self._create_base_classes()),
        ):
            monkeypatch.setitem(sys.modules, fake_module.__name__, fake_module)
        self._application_slots = {"startupCompleted()": []}
        application = types.SimpleNamespace(
            layoutManager=self._create_layout_manager,
            processEvents=pythonqt.APPLICATION.processEvents,
            connect=lambda signal, slot: self._application_slots[signal].append(slot),
        )
        for name, value in {
            "mrmlScene": self.scene,
            "app": application,
            "modules": types.SimpleNamespace(),
            "packaging": sys.modules["slicer.packaging"],
        }.items():
            monkeypatch.setattr(slicer, name, value, raising=False)
        monkeypatch.setattr(slicer.util, "mainWindow", lambda: pythonqt.wrap(self.main_window))
        monkeypatch.setattr(slicer.util, "loadUI", widgets.load_ui)
        monkeypatch.setattr(slicer.util, "reloadScriptedModule", self._reload)
        monkeypatch.setenv("PIP_CONSTRAINT", "")

    def load_module(self, directory, name):
        """Do what Slicer does at startup: import the entry file, without creating the module's widget."""
        sys.path.append(str(directory))
        self._entry_file = directory / f"{name}.py"
        self._import_entry_file()
        getattr(self.module, name)(ModuleMetadata())
        for slot in self._application_slots["startupCompleted()"]:
            slot()

    def unload_module(self):
        sys.path.remove(str(self._entry_file.parent))
        for name in [name for name in sys.modules if name.startswith((self.module.__name__, "igrt.desktop"))]:
            del sys.modules[name]

    def open_module(self, directory, name):
        self.load_module(directory, name)
        self.module_widget = pythonqt.wrap(widgets.qSlicerScriptedLoadableModuleWidget())
        self.module_widget.setLayout(self.qt.QVBoxLayout())
        self.main_window = widgets.MainWindow(pythonqt.unwrap(self.module_widget))
        self._set_up_widget()
        self.main_window.show()
        self.module_widget.isEntered = True
        self.widget.enter()
        self.wait_until_idle()

    def _import_entry_file(self):
        spec = importlib.util.spec_from_file_location(self._entry_file.stem, self._entry_file)
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)

    def _set_up_widget(self):
        name = self._entry_file.stem
        self.widget = getattr(self.module, f"{name}Widget")(self.module_widget)
        setattr(slicer.modules, f"{name}Widget", self.widget)
        self.widget.setup()
        self.workflow = self.widget.logic.workflow

    def _reload(self, name):
        """Reload as Slicer does: the old widgets are hidden but not deleted, and enter() is not called."""
        assert name == self._entry_file.stem
        window = pythonqt.unwrap(self.module_widget)
        for child in window.children():
            if child.isWidgetType():
                child.hide()
        self.widget.cleanup()
        while window.layout().takeAt(0):
            pass
        self._import_entry_file()
        self._set_up_widget()

    def close(self):
        self.widget.exit()
        self.widget.cleanup()
        self.main_window.close()
        self.scene.Clear(False)
        self.unload_module()

    def find_widget(self, path):
        """Return the PySide6 widget for ``path``, which has the form ``Panel.name``."""
        panel, name = path.split(".")
        view = self.widget.view
        panels = view.panels | {"Status": view.status}
        panels |= {f"{key}Tools": each.tools for key, each in panels.items() if hasattr(each, "tools")}
        return pythonqt.unwrap(getattr(panels[panel].ui, name))

    def get_enabled_widget(self, path):
        widget = self.find_widget(path)
        assert widget.isVisible() and widget.isEnabled(), f"{path} is hidden or disabled; status: {self.status!r}"
        return widget

    def click(self, path, *files, wait=True):
        self.dialog_paths = [str(file) for file in files]
        self.get_enabled_widget(path).click()
        assert not self.dialog_paths
        if wait:
            self.wait_until_idle()

    def select_item(self, path, text):
        box = self.get_enabled_widget(path)
        (index,) = (index for index in range(box.count()) if text in box.itemText(index))
        box.setCurrentIndex(index)
        box.activated.emit(index)
        self.wait_until_idle()

    def wait_until_idle(self, predicate=None):
        wait_until(predicate or (lambda: not self.widget.view._timer.active), pythonqt.APPLICATION.processEvents)
        assert not pythonqt.recorded_errors, pythonqt.recorded_errors.pop()

    @property
    def status(self):
        return self.find_widget("Status.statusLabel").text()

    def _create_layout_manager(self):
        style = types.SimpleNamespace(GetInteractor=lambda: self.interactor)
        view = types.SimpleNamespace(interactorStyle=lambda: style)
        widget = types.SimpleNamespace(sliceView=lambda: view)
        return types.SimpleNamespace(sliceViewNames=lambda: ["Red"], sliceWidget=lambda name: widget)

    def _answer_file_dialog(self, parent, title, suggestion=""):
        return self.dialog_paths.pop(0)

    def _pip_check(self, requirement):
        parsed = Requirement(requirement)
        return parsed.name not in self.missing_packages and parsed.specifier.contains(metadata.version(parsed.name))

    def _pip_ensure(self, requirements, constraints=None, requester=None, skip_in_testing=True):
        if self.is_testing and skip_in_testing:
            return
        if not self.accepts_installs:
            raise RuntimeError("declined")
        self.installs.append((requirements, read_pip_constraints()))
        self._mark_installed(*(Requirement(requirement).name for requirement in requirements))

    def _install_torch(self, askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        """As PyTorchUtils does, process events while pip runs, without a modal dialog."""
        assert askConfirmation
        if self.accepts_installs:
            self.installs.append(("torch", read_pip_constraints()))
            action = self.during_torch_install
            self.during_torch_install = lambda: None
            action()
            pythonqt.APPLICATION.processEvents()
            self._mark_installed("torch")

    def _mark_installed(self, *names):
        self.missing_packages -= set(names).union(*(python_slicer.DEPENDENCIES.get(name, ()) for name in names))
        self._missing_modules_path.write_text(
            json.dumps([python_slicer.NOT_BUNDLED[name] for name in self.missing_packages])
        )

    def _create_base_classes(desktop):
        class ScriptedLoadableModule:
            def __init__(self, parent):
                self.parent = parent

        class ScriptedLoadableModuleWidget:
            def __init__(self, parent):
                self.parent = parent
                self.layout = parent.layout()
                self.moduleName = type(self).__name__.removesuffix("Widget")

            def onReload(self):
                slicer.util.reloadScriptedModule(self.moduleName)

            def setup(self):
                """In Slicer, this adds the developer buttons."""

        class ScriptedLoadableModuleLogic:
            def getParameterNode(self):
                return desktop.get_parameter_node(type(self).__name__.removesuffix("Logic"))

        class ScriptedLoadableModuleTest(unittest.TestCase):
            def delayDisplay(self, message):
                desktop.last_message = message

        return {name: value for name, value in locals().items() if name.startswith("Scripted")}
