"""A stand-in for Slicer's interpreter: importing a package fails until the module has installed it."""

import json
import runpy
import sys
from pathlib import Path

NOT_BUNDLED = {
    "huggingface-hub": "huggingface_hub", "itk-rtk": "itk", "jinja2": "jinja2", "matplotlib": "matplotlib",
    "rich": "rich", "safetensors": "safetensors", "scikit-image": "skimage", "tifffile": "tifffile", "torch": "torch",
    "typer": "typer",
}  # fmt: skip
DEPENDENCIES = {"scikit-image": {"tifffile"}, "torch": {"jinja2"}}


class MissingPackageFinder:
    def __init__(self, missing_modules_path):
        self.missing_modules_path = missing_modules_path

    def find_spec(self, name, *_):
        if name in NOT_BUNDLED.values() and name in json.loads(self.missing_modules_path.read_text()):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


if __name__ == "__main__":
    sys.meta_path.insert(0, MissingPackageFinder(Path(sys.argv[1])))
    runpy.run_path(sys.argv[2], run_name="__main__")
