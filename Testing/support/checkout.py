"""The files of this checkout."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def list_files(directory):
    found = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path for path in found if "__pycache__" not in path.parts and path.name != "CMakeLists.txt"}


def list_engine_files():
    return {"igrt" / path for path in list_files(ROOT / "src/igrt")}
