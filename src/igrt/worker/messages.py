"""Messages over a pipe: a line of JSON, then the raw bytes of its arrays. No patient data is written to disk."""

import dataclasses
import json
import pkgutil
from pathlib import Path
from typing import IO, Any

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import create_grid, get_index_to_physical, set_geometry
from igrt.core.header import get_header, set_header
from igrt.core.transforms import create_rigid_transform, get_transform_matrix, is_rigid

type Message = dict[str, Any]

_VECTOR_DIMENSIONS = 4


def send_message(stream: IO[bytes], message: Message) -> None:
    """Write JSON types, arrays, images, rigid transforms, paths, slices and igrt's dataclasses to ``stream``."""
    arrays: list[np.ndarray] = []

    def encode_value(value: Any) -> Message:
        if isinstance(value, np.ndarray):
            arrays.append(np.ascontiguousarray(value))
            return {"$": "array", "dtype": value.dtype.str, "shape": value.shape}
        if isinstance(value, sitk.Image):
            voxels = sitk.GetArrayViewFromImage(value)
            is_grid = voxels.dtype == np.uint8 and not voxels.any()
            geometry = {"size": value.GetSize(), "matrix": get_index_to_physical(value), "header": get_header(value)}
            return {"$": "image", "voxels": None if is_grid else voxels} | geometry
        if isinstance(value, sitk.Transform):
            if not (value.IsLinear() and is_rigid(matrix := get_transform_matrix(value))):
                raise TypeError(f"Only a rigid transform or a Deformation can be sent, got a {value.GetName()}.")
            return {"$": "transform", "matrix": matrix}
        if isinstance(value, Path):
            return {"$": "path", "text": str(value)}
        if isinstance(value, slice):
            return {"$": "slice", "start": value.start, "stop": value.stop}
        value_type = type(value)
        if dataclasses.is_dataclass(value) and value_type.__module__.startswith("igrt."):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"$": f"{value_type.__module__}:{value_type.__name__}"} | fields
        raise TypeError(f"Cannot serialise a value of type {value_type.__name__}.")

    stream.write(json.dumps(message, default=encode_value).encode() + b"\n")
    for array in arrays:
        stream.write(array.reshape(-1).view(np.uint8).data)
    stream.flush()


def receive_message(stream: IO[bytes]) -> Message:
    """Return the next message, with tuples as lists and enums as strings. Raise EOFError if ``stream`` has ended."""

    def decode_value(fields: Message) -> object:
        match kind := fields.pop("$", None):
            case None:
                return fields
            case "array":
                array = np.empty(fields["shape"], fields["dtype"])
                if stream.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:  # type: ignore[attr-defined]
                    raise EOFError
                return array
            case "image" if fields["voxels"] is None:
                return set_header(create_grid(fields["size"], fields["matrix"]), fields["header"])
            case "image":
                image = sitk.GetImageFromArray(fields["voxels"], isVector=fields["voxels"].ndim == _VECTOR_DIMENSIONS)
                return set_header(set_geometry(image, fields["matrix"]), fields["header"])
            case "transform":
                return create_rigid_transform(fields["matrix"])
            case "path":
                return Path(fields["text"])
            case "slice":
                return slice(fields["start"], fields["stop"])
            case _:
                return pkgutil.resolve_name(kind)(**fields)

    if not (line := stream.readline()).endswith(b"\n"):
        raise EOFError
    return json.loads(line, object_hook=decode_value)
