"""Computes the table of surface triangles. Run this file to regenerate ``TRIANGLES_FILE``."""

import json

import numpy as np
from skimage.measure import marching_cubes

from igrt.contours.surfaces import TRIANGLES_FILE


def compute_area_vectors():
    """Return ``[pattern, triangle, axis]``: the absolute area vectors, in eighths of a voxel face."""
    table = np.zeros((256, 4, 3), int)
    for pattern in range(1, 255):
        # The side with fewer voxels is enclosed, so that a mask and its complement have the same surface.
        enclosed = pattern if pattern.bit_count() <= 4 else 255 - pattern
        cube = np.array([enclosed >> bit & 1 for bit in range(8)], float).reshape(2, 2, 2)
        vertices, faces, *_ = marching_cubes(cube, 0.5, method="lorensen")
        vertex_0, vertex_1, vertex_2 = vertices[faces].transpose(1, 0, 2)
        table[pattern, : len(faces)] = np.abs(np.cross(vertex_1 - vertex_0, vertex_2 - vertex_0) * 4).round()
    return table.tolist()


if __name__ == "__main__":
    TRIANGLES_FILE.write_text(json.dumps(compute_area_vectors(), separators=(",", ":")) + "\n", encoding="utf-8")
