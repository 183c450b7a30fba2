"""Stand-ins for CTK and Slicer widgets. Every property, and each name in CALLS and SIGNALS, is in the 5.12 headers."""

from fnmatch import fnmatch

import slicer
import vtk
from PySide6 import QtUiTools, QtWidgets
from PySide6.QtCore import Property, Signal

from support.desktop.pythonqt import recorded_errors, wrap
from support.mrml import paint_segment


def create_property(value_type, name, default):
    def set_value(self, value):
        self.__dict__["_" + name] = value

    return Property(value_type, lambda self: self.__dict__.get("_" + name, default), set_value)


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    BASE = QtWidgets.QWidget
    text = Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))
    collapsed = create_property(bool, "collapsed", False)

    def childEvent(self, event):
        if event.removed() and self.isVisible():
            recorded_errors.append(
                f"A child was removed from {self.text}. Collapsing that button would still hide the child."
            )


class ctkPathLineEdit(QtWidgets.QLineEdit):
    BASE, SIGNALS = QtWidgets.QWidget, ("currentPathChanged(QString)",)
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self.text(), lambda self, path: self.setText(path))
    nameFilters = create_property("QStringList", "nameFilters", [])

    def __init__(self, parent):
        super().__init__(parent)
        self.textChanged.connect(lambda path: self._validate(path))

    def _validate(self, path):
        """As in CTK, emit no signal for a path that does not match ``nameFilters``."""
        if path and any(fnmatch(path, pattern) for pattern in self.nameFilters or ["*"]):
            self.currentPathChanged.emit(path)


class qMRMLNodeComboBox(QtWidgets.QComboBox):
    BASE, SIGNALS = QtWidgets.QWidget, ("nodeActivated(vtkMRMLNode*)",)
    CALLS = ("setMRMLScene", "setCurrentNode", "currentNode")
    nodeActivated = Signal(object)
    nodeTypes = create_property("QStringList", "nodeTypes", [])
    noneDisplay = create_property(str, "noneDisplay", "None")
    noneEnabled = create_property(bool, "noneEnabled", False)
    addEnabled = create_property(bool, "addEnabled", True)
    removeEnabled = create_property(bool, "removeEnabled", True)
    showChildNodeTypes = create_property(bool, "showChildNodeTypes", True)
    scene = node = None

    def setMRMLScene(self, scene):
        self.scene = scene

    def currentNode(self):
        return self.node

    def setCurrentNode(self, node):
        is_listed = self.noneEnabled if node is None else node.GetClassName() in self.nodeTypes
        assert self.scene is not None and is_listed, f"{self.objectName()} does not list {node!r}"
        self.node = node
        self.clear()
        self.addItem(node.GetName() if node else self.noneDisplay)

    def activate_node(self, node):
        self.setCurrentNode(node)
        self.nodeActivated.emit(node)


class qMRMLTableView(QtWidgets.QTableWidget):
    BASE, CALLS = QtWidgets.QTableView, ("setMRMLScene", "setMRMLTableNode", "mrmlTableNode")
    node = None

    def setMRMLScene(self, scene):
        self.scene = scene

    def mrmlTableNode(self):
        return self.node

    def setMRMLTableNode(self, node):
        if self.node is not None:
            self.node.RemoveObserver(self.observer_tag)
        self.node = node
        if node is not None:
            self.observer_tag = node.AddObserver("ModifiedEvent", self._fill_cells)
        self._fill_cells()

    def _fill_cells(self, *_):
        rows, columns = (self.node.GetNumberOfRows(), self.node.GetNumberOfColumns()) if self.node else (0, 0)
        self.setRowCount(rows)
        self.setColumnCount(columns)
        self.setHorizontalHeaderLabels([self.node.GetColumnName(column) for column in range(columns)])
        for row in range(rows):
            for column in range(columns):
                self.setItem(row, column, QtWidgets.QTableWidgetItem(self.node.GetCellText(row, column)))

    def get_column(self, heading):
        headings = [self.horizontalHeaderItem(index).text() for index in range(self.columnCount())]
        return [self.item(row, headings.index(heading)).text() for row in range(self.rowCount())]


class qMRMLSegmentEditorWidget(QtWidgets.QLabel):
    BASE = QtWidgets.QWidget
    CALLS = (
        "setMRMLScene", "setMRMLSegmentEditorNode", "setSegmentationNode", "segmentationNode", "setSourceVolumeNode",
        "sourceVolumeNode", "setActiveEffect", "setEffectNameOrder", "installKeyboardShortcuts",
        "uninstallKeyboardShortcuts", "removeViewObservations", "updateWidgetFromMRML", "currentSegmentID",
        "setCurrentSegmentID", "saveStateForUndo", "undo", "redo",
    )  # fmt: skip
    segmentationNodeSelectorVisible = create_property(bool, "segmentationNodeSelectorVisible", True)
    sourceVolumeNodeSelectorVisible = create_property(bool, "sourceVolumeNodeSelectorVisible", True)
    switchToSegmentationsButtonVisible = create_property(bool, "switchToSegmentationsButtonVisible", True)
    addRemoveSegmentButtonsVisible = create_property(bool, "addRemoveSegmentButtonsVisible", True)
    autoShowSourceVolumeNode = create_property(bool, "autoShowSourceVolumeNode", True)
    unorderedEffectsVisible = create_property(bool, "unorderedEffectsVisible", True)
    maximumNumberOfUndoStates = create_property(int, "maximumNumberOfUndoStates", 0)
    scene = editor_node = selected_node = None
    """``selected_node`` is the node of the widget's hidden selector, which has no "None" entry."""
    has_shortcuts = False

    def __init__(self, parent):
        super().__init__(parent)
        ctkCollapsibleButton(self, objectName="MaskingGroupBox").hide()
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())

    def setMRMLScene(self, scene):
        if scene is self.scene:
            return
        if self.scene is not None:
            for observer_tag in self.observer_tags:
                self.scene.RemoveObserver(observer_tag)
        self.scene = scene
        self.logic.SetMRMLScene(scene)
        if scene is not None:
            self.logic.SetMaximumNumberOfUndoStates(self.maximumNumberOfUndoStates)
            events = (scene.NodeAddedEvent, scene.NodeRemovedEvent)
            self.observer_tags = [scene.AddObserver(event, self._update_selector) for event in events]
            self._update_selector(scene, "", None)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _update_selector(self, scene, event, node):
        """As in Slicer, select the first segmentation that is added, even if it has no segments."""
        nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode", scene)
        if self.selected_node not in nodes:
            self.selected_node = next(iter(nodes), None)
            if node is not None and self.editor_node is not None and not scene.IsBatchProcessing():
                self.setSegmentationNode(self.selected_node)

    def setMRMLSegmentEditorNode(self, node):
        self.editor_node = node
        self.logic.SetSegmentEditorNode(node)

    def setSegmentationNode(self, node):
        if self.editor_node.GetSegmentationNode() is node:
            return
        assert self.editor_node.GetScene() is self.scene is not None
        self.selected_node = node
        self.logic.SetSegmentationNode(node)
        if node is not None:  # as in Slicer, default to the segmentation's reference volume
            self.setSourceVolumeNode(node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()))
            if node.GetSegmentation().GetNumberOfSegments():
                self.setCurrentSegmentID(node.GetSegmentation().GetNthSegmentID(0))

    def segmentationNode(self):
        return self.selected_node

    def currentSegmentID(self):
        return self.editor_node.GetSelectedSegmentID() or ""

    def setCurrentSegmentID(self, segment_id):
        self.editor_node.SetSelectedSegmentID(segment_id)

    def saveStateForUndo(self):
        self.logic.SaveStateForUndo()

    def undo(self):
        self.logic.Undo()

    def redo(self):
        self.logic.Redo()

    def paint(self, mask):
        """Paint ``mask`` into the current segment. As in Slicer, do nothing if that segment does not exist."""
        node = self.editor_node.GetSegmentationNode()
        if (segment := node.GetSegmentation().GetSegment(self.currentSegmentID())) is not None:
            self.saveStateForUndo()
            paint_segment(node, segment.GetName(), mask, self.sourceVolumeNode())

    def setSourceVolumeNode(self, node):
        assert self.segmentationNode() is not None
        self.editor_node.SetAndObserveSourceVolumeNode(node)
        self.setText(f"[Segment Editor: {self.segmentationNode().GetName()} on {node and node.GetName()}]")

    def sourceVolumeNode(self):
        return self.editor_node.GetSourceVolumeNode()

    def setActiveEffect(self, effect):
        assert effect is None

    def setEffectNameOrder(self, names):
        assert set(names) <= {
            "Paint",
            "Draw",
            "Erase",
            "Fill between slices",
            "Smoothing",
            "Scissors",
            "Margin",
            "Islands",
        }

    def installKeyboardShortcuts(self):
        self.has_shortcuts = True

    def uninstallKeyboardShortcuts(self):
        self.has_shortcuts = False

    def removeViewObservations(self):
        assert self.editor_node is not None

    def updateWidgetFromMRML(self):
        assert self.editor_node is not None
        if (node := self.editor_node.GetSegmentationNode()) is not None:
            self.selected_node = node


class MainWindow(QtWidgets.QWidget):
    """Slicer's side panel on a small screen: a scroll area for the module, above the Data Probe."""

    BASE = QtWidgets.QWidget

    def __init__(self, module_widget):
        super().__init__()
        self.resize(540, 700)
        self.scroll_area = QtWidgets.QScrollArea(widgetResizable=True)
        self.scroll_area.setWidget(module_widget)
        self.data_probe = ctkCollapsibleButton(objectName="DataProbeCollapsibleWidget")
        module_panel = QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(module_panel).addWidget(self.scroll_area)
        layout = QtWidgets.QVBoxLayout(self)
        layout.addWidget(module_panel)
        layout.addWidget(self.data_probe)


class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    BASE = QtWidgets.QWidget
    isEntered = create_property(bool, "isEntered", False)


_CUSTOM_WIDGETS = {
    widget_class.__name__: widget_class
    for widget_class in (
        ctkCollapsibleButton,
        ctkPathLineEdit,
        qMRMLNodeComboBox,
        qMRMLTableView,
        qMRMLSegmentEditorWidget,
    )
}


class _UiLoader(QtUiTools.QUiLoader):
    def createWidget(self, class_name, parent=None, name=""):
        if class_name not in _CUSTOM_WIDGETS:
            if class_name not in self.availableWidgets():
                recorded_errors.append(f"unknown widget class {class_name}")
            return super().createWidget(class_name, parent, name)
        widget = _CUSTOM_WIDGETS[class_name](parent)
        widget.setObjectName(name)
        return widget


def load_ui(path):
    """Load a form, and record each dynamic property as an error: Qt creates one for a misspelt property name."""
    assert isinstance(path, str)
    form = _UiLoader().load(path)
    for child in (form, *form.findChildren(QtWidgets.QWidget)):
        names = (name.data().decode() for name in child.dynamicPropertyNames())
        recorded_errors.extend(
            f"{child.objectName()} has no property {name}" for name in names if not name.startswith("_")
        )
    return wrap(form)
