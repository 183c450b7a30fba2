import subprocess
import sys

NOT_BUNDLED_WITH_SLICER = {"torch", "safetensors", "skimage", "tifffile", "jinja2", "matplotlib", "typer", "rich"}


def test_workflows_import_only_packages_that_slicer_bundles():
    code = "import sys, igrt.scene.workflow, igrt.scene.conebeam.workflow; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "igrt.worker.jobs" in imported
    assert not NOT_BUNDLED_WITH_SLICER & set(imported)
