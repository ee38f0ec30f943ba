"""Stand-ins for Slicer's widgets, with only the members and defaults that the real ones have."""

from PySide6 import QtCore, QtWidgets

alive = []


def stored(kind, name, default):
    return QtCore.Property(
        kind, lambda self: self.__dict__.get(name, default), lambda self, value: self.__dict__.update({name: value})
    )


class qMRMLSortFilterProxyModel(QtCore.QObject):
    visibleNodeIDs = stored("QStringList", "_visible", [])


class qMRMLNodeComboBox(QtWidgets.QWidget):
    CALLABLE = ("setMRMLScene", "currentNode", "setCurrentNode", "nodeCount", "nodeFromIndex", "sortFilterProxyModel")
    nodeTypes = stored("QStringList", "_types", [])
    noneEnabled, noneDisplay = stored(bool, "_none", False), stored(str, "_none_display", "None")
    addEnabled, removeEnabled = stored(bool, "_add", True), stored(bool, "_remove", True)
    renameEnabled, baseName = stored(bool, "_rename", False), stored(str, "_base", "")
    showChildNodeTypes = stored(bool, "_children", True)

    def __init__(self, parent):
        super().__init__(parent)
        self.signals = {"currentNodeChanged(vtkMRMLNode*)": []}
        self._scene = self._current = None
        self._tags, self._listing = [], qMRMLSortFilterProxyModel(self)
        self._face = QtWidgets.QComboBox(self)
        self._face.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        QtWidgets.QHBoxLayout(self).addWidget(self._face)
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.setEnabled(False)

    def setMRMLScene(self, scene):
        import vtk

        @vtk.calldata_type(vtk.VTK_OBJECT)
        def removing(scene, event, node):
            if node == self._current:  # like a real combo box, it moves on to a neighbour
                self.setCurrentNode(next((other for other in self._nodes() if other != node), None))

        def refilling(scene, event):
            """The real one empties and refills its list, after the scene has stopped saying that it is busy."""
            self.setCurrentNode(None if self.noneEnabled else self.nodeFromIndex(0))

        self._scene = scene
        self._tags = [scene.AddObserver(event, refilling) for event in (scene.EndImportEvent, scene.EndCloseEvent)]
        self._tags.append(scene.AddObserver(scene.NodeAboutToBeRemovedEvent, removing, -10.0))
        self.setEnabled(True)
        self.setCurrentNode(None if self.noneEnabled else self.nodeFromIndex(0))

    def detach(self):
        for tag in self._tags:
            self._scene.RemoveObserver(tag)

    def sortFilterProxyModel(self):
        return self._listing

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        assert node is None or node in self._nodes(), f"{self.objectName()} does not list a {node.GetClassName()}"
        self._face.clear()
        self._face.addItem(self.noneDisplay if node is None else node.GetName())
        if node != self._current:
            self._current = node
            for slot in self.signals["currentNodeChanged(vtkMRMLNode*)"]:
                slot(node)

    def nodeCount(self):
        return len(self._nodes())

    def nodeFromIndex(self, index):
        return self._nodes()[index] if index < self.nodeCount() else None

    def _nodes(self):
        def is_listed(node):
            matches = (
                node.IsA(kind) if self.showChildNodeTypes else node.GetClassName() == kind for kind in self.nodeTypes
            )
            return (any(matches) and not node.GetHideFromEditors()) or node.GetID() in self._listing.visibleNodeIDs

        return list(filter(is_listed, map(self._scene.GetNthNode, range(self._scene.GetNumberOfNodes()))))


class qMRMLCheckableNodeComboBox(qMRMLNodeComboBox):
    CALLABLE = ("setMRMLScene", "checkedNodes", "check", "uncheck")

    def check(self, node):
        assert node in self._nodes(), f"{self.objectName()} does not list a {node.GetClassName()}"
        self.__dict__.setdefault("_checked", set()).add(node)

    def uncheck(self, node):
        self._checked.discard(node)

    def checkedNodes(self):
        return [node for node in self._nodes() if node in self.__dict__.get("_checked", ())]


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    CALLABLE = ()
    contentsCollapsed = QtCore.Signal(bool)

    def _collapse(self, collapsed):
        has_changed, self._collapsed = collapsed != self.collapsed, collapsed
        if has_changed:
            self.contentsCollapsed.emit(collapsed)
        self.setMaximumHeight(24 if collapsed else 16777215)
        self.setContentsMargins(0, 24 if collapsed else 18, 0, 0)
        self._retitle(self.__dict__.get("_text", ""))

    def _retitle(self, text):
        self._text = text
        self.setTitle(("▸ " if self.__dict__.get("_collapsed") else "▾ ") + text)

    text = QtCore.Property(str, lambda self: self._text, _retitle)
    collapsed = QtCore.Property(bool, lambda self: self.__dict__.get("_collapsed", False), _collapse)


class qMRMLSliceWidget(QtWidgets.QWidget):
    """Only the controller's layer selectors, which read None for a volume that they do not list."""

    CALLABLE = ("mrmlSliceCompositeNode",)

    def __init__(self, layers):
        super().__init__()
        self.mrmlSliceCompositeNode = lambda: layers
        for layer in ("Foreground", "Background"):
            selector = qMRMLNodeComboBox(self)
            selector.setObjectName(f"{layer}ComboBox")
            selector.nodeTypes, selector.noneEnabled = ["vtkMRMLVolumeNode"], True
            selector.setMRMLScene(layers.GetScene())
            alive.append(selector)

            def follow(layers, event, layer=layer, selector=selector):
                shown = getattr(layers, f"Get{layer}VolumeID")()
                selector.setCurrentNode(next((node for node in selector._nodes() if node.GetID() == shown), None))

            layers.AddObserver("ModifiedEvent", follow)
