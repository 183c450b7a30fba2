"""Scenarios in desktop Slicer. `make test-slicer SLICER=path` runs them; PyTorch must be installed in that Slicer."""

import os

import pytest

from support.application import SlicerApplication, open_display
from support.dicom import export_patient


@pytest.fixture(scope="session")
def display():
    with open_display() as name:
        yield name


@pytest.fixture(scope="session")
def patient(day, tmp_path_factory):
    """With an ASCII path, since xdotool types other characters unreliably."""
    return export_patient(day, tmp_path_factory.mktemp("patient"))


@pytest.fixture
def application(display, tmp_path):
    """A new Slicer with MVCTEnhance open. Nothing may reach its log as a warning or an error."""
    application = SlicerApplication(os.environ["SLICER"], display)
    application.start()
    try:
        yield application
        if application.process.poll() is None:
            assert application.evaluate("list_log_problems()") == []
    finally:
        application.save_screenshot(tmp_path / "final.png")
        application.close()


@pytest.fixture
def loaded(application, patient):
    application.click("Load.patientButton", patient)
    return application


@pytest.fixture
def contoured(loaded):
    for button in ("Convert.convertButton", "Register.registerButton", "Contour.propagateButton"):
        loaded.click(button)
    return loaded
