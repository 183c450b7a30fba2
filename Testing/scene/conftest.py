import numpy as np
import pytest

from igrt.scene.case import CONTOURS, MVCT, PLANNING, PLANNING_CONTOURS, TABLE
from igrt.scene.coordinates import convert_to_vtk
from igrt.scene.segmentations import add_segmentation, pull_structures, push_structure
from igrt.scene.steps.registration import AUTOMATIC, apply_registration, get_current_registration
from igrt.scene.volumes import get_volume_matrix, push_image
from igrt.scene.workflow import Workflow
from support.mrml import MrmlApplication
from support.waiting import wait_until
from support.workers import get_shared_worker


class WorkflowDriver(MrmlApplication):
    """The MVCT workflow on an MRML scene, without widgets."""

    def __init__(self):
        super().__init__()
        self.workflow = Workflow(self.scene, self.get_parameter_node, get_shared_worker())
        self.get_node = self.workflow.case.get_node

    @property
    def status(self):
        return self.workflow.jobs.status

    def wait_until_idle(self):
        wait_until(lambda: not self.workflow.is_active, self.workflow.poll)
        assert not self.status.is_error, self.status.text

    def run_action(self, action, *arguments):
        action(*arguments)
        self.wait_until_idle()

    def load_mvct(self, image):
        self.workflow.loading.select_input(MVCT, push_image(self.scene, "MVCT", image))

    def load_inputs(self, day, mvct=None):
        self.load_mvct(day.mvct if mvct is None else mvct)
        planning = push_image(self.scene, "Plan", day.planning)
        self.workflow.loading.select_input(PLANNING, planning)
        contours = add_segmentation(self.scene, "Planning contours", planning)
        for structure in day.planning_contours.structures:
            push_structure(contours, structure, get_volume_matrix(planning))
        self.workflow.loading.select_input(PLANNING_CONTOURS, contours)

    def create_daily_contours(self):
        self.run_action(self.workflow.registering.register)
        self.run_action(self.workflow.contouring.propagate)

    def add_parent_translation(self, translation_ras, *roles):
        transform = self.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        matrix = np.eye(4)
        matrix[:3, 3] = translation_ras
        transform.SetMatrixTransformToParent(convert_to_vtk(matrix))
        for role in roles:
            self.get_node(role).SetAndObserveTransformNodeID(transform.GetID())

    def list_node_names(self, class_name):
        return [node.GetName() for node in self.scene.GetNodes() if node.IsA(class_name)]

    def get_column(self, heading):
        """Return a column of the Dice table, after pending updates."""
        self.wait_until_idle()
        table = self.get_node(TABLE)
        return [table.GetCellText(row, table.GetColumnIndex(heading)) for row in range(table.GetNumberOfRows())]

    def get_dice(self):
        return [float(text) for text in self.get_column("Dice")]

    def get_medial_shifts_mm(self):
        return [float(text) for text in self.get_column("Medial shift mm")]


@pytest.fixture(scope="class")
def create_driver():
    """The scenes are cleared after the test class, or after the test if it is not in a class."""
    drivers = []

    def create_tracked_driver():
        drivers.append(WorkflowDriver())
        return drivers[-1]

    yield create_tracked_driver
    for driver in drivers:
        driver.scene.Clear(False)


@pytest.fixture
def driver(create_driver):
    return create_driver()


@pytest.fixture(scope="session")
def daily_results(day):
    """Return the registration and the propagated structures of the demo patient."""
    driver = WorkflowDriver()
    driver.load_inputs(day)
    driver.create_daily_contours()
    yield get_current_registration(driver.workflow.case), pull_structures(driver.get_node(CONTOURS)).structures
    driver.scene.Clear(False)


@pytest.fixture
def contoured(driver, day, daily_results):
    """The state after registration and propagation, without running those jobs again."""
    transform, structures = daily_results
    driver.load_inputs(day)
    apply_registration(driver.workflow.case, transform, AUTOMATIC)
    driver.workflow.contouring.select_image(MVCT)
    contours = driver.get_node(CONTOURS)
    for structure in structures:
        segment_id = contours.GetSegmentation().GetSegmentIdBySegmentName(structure.name)
        push_structure(contours, structure, get_volume_matrix(driver.get_node(MVCT)), segment_id)
    driver.wait_until_idle()
    return driver
