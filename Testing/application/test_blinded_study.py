from igrt.study.cases import CaseSource
from igrt.study.creation import Rules, create_study
from igrt.study.readings import Readings
from support.application import get_gland_centre

# Node names and attributes, the subject hierarchy, window titles, visible labels, view annotations, and the log.
ALL_TEXT = """
scene, window, manager = slicer.mrmlScene, slicer.util.mainWindow(), slicer.app.layoutManager()
nodes = [node for node in scene.GetNodes() if not node.GetHideFromEditors()]
texts = [node.GetName() for node in nodes]
texts += [node.GetAttribute(key) for node in nodes for key in node.GetAttributeNames()]
hierarchy, items = scene.GetSubjectHierarchyNode(), vtk.vtkIdList()
hierarchy.GetItemChildren(hierarchy.GetSceneItemID(), items, True)
texts += [hierarchy.GetItemName(items.GetId(index)) for index in range(items.GetNumberOfIds())]
texts += [window.windowTitle] + [label.text + label.toolTip for label in window.findChildren("QLabel") if label.visible]
views = [manager.sliceWidget(name).sliceView() for name in manager.sliceViewNames()]
texts += [view.cornerAnnotation().GetText(corner) or "" for view in views for corner in range(4)]
" ".join(texts) + Path(slicer.app.errorLogModel().filePath).read_text().replace("MVCTEnhance", "")
"""
# What differs between readings must be the voxels alone.
DISPLAY_STATE = """
volume = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")[0]
image, display = volume.GetImageData(), volume.GetDisplayNode()
image.GetDimensions(), image.GetScalarType(), volume.GetOrigin(), display.GetWindow(), display.GetLevel()
"""


def test_three_readings_stay_blind(application, patient, day, tmp_path):
    study = create_study([CaseSource("Smith", patient, patient)], tmp_path / "study", Rules(["Ann"]))
    readings = Readings(study, "Ann")
    application.expand_panel("Study")
    application.click("Study.openButton", study.directory)
    application.click("Study.beginButton")
    display_states = []
    for number in (1, 2, 3):
        assert application.evaluate("find_widget('Session.captionLabel').text") == f"Ann: reading {number} of 3"
        for key, gland in zip("qw", day.true_contours.structures, strict=True):
            application.send_input("key", key)  # the previous or the next segment
            if not application.evaluate("find_widget('Session.editor.Paint').checked"):
                application.click("Session.editor.Paint")
            application.draw_stroke(get_gland_centre(gland))
        application.wait_until_idle()
        text = application.evaluate(ALL_TEXT)
        assert "Image" in text
        assert [word for word in ("MVCT", "Converted", "Planning", "Smith", *readings.order) if word in text] == []
        display_states.append(application.evaluate(DISPLAY_STATE))
        application.click("Session.submitButton")
    assert "every reading" in application.status
    assert display_states == display_states[:1] * 3
    for code in readings.order:
        left, right = readings.read_contours(code).structures
        assert left.centroid[0] > 30 and right.centroid[0] < -30
