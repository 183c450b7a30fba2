"""The life cycle of a module's widget. Slicer loads this at every start, so the rest is imported on first use."""

import sys
from typing import TYPE_CHECKING, Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from igrt.scene.layouts import add_layouts

if TYPE_CHECKING:
    from collections.abc import Sequence

    from igrt.desktop.panel import Panel

_MODULE_NAMES = ("MVCTEnhance", "ProjectionInterp")


class WorkflowWidget(ScriptedLoadableModuleWidget):
    def show_panels(self, logic: Any, panels: "Sequence[type[Panel]]") -> None:
        from igrt.desktop.module_view import ModuleView

        self.logic, self.view = logic, ModuleView(logic.workflow, panels, self.parent, self.layout)
        if self.parent.isEntered:  # a reload calls setup(), but not enter()
            self.enter()

    def onReload(self) -> None:
        """Reload the engine and the panels too. Slicer reloads only the module's entry file."""
        packages = {"igrt", *(f"{name}Lib" for name in _MODULE_NAMES)}
        for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
            del sys.modules[name]
        for name in _MODULE_NAMES:  # an open module must not mix the classes of two imports of the engine
            if name != self.moduleName and hasattr(slicer.modules, f"{name}Widget"):
                slicer.util.reloadScriptedModule(name)
        super().onReload()

    def enter(self) -> None:
        self.view.set_entered(True)

    def exit(self) -> None:
        self.view.set_entered(False)

    def cleanup(self) -> None:
        self.view.close()


def add_layouts_at_startup() -> None:
    """A saved scene can be opened before the module is."""
    slicer.app.connect("startupCompleted()", lambda: add_layouts(slicer.mrmlScene))
