import json

import numpy as np
import pytest

from igrt.contours.surfaces import TRIANGLES_FILE, compute_surface_metrics
from support.cube_triangles import compute_area_vectors


def test_triangle_table_matches_marching_cubes():
    assert json.loads(TRIANGLES_FILE.read_text()) == compute_area_vectors()


def compare_concentric_balls(tolerance_mm):
    z, y, x = np.ogrid[-24:25:2, -24:25, -24:25]
    inner, outer = (x**2 + y**2 + z**2 < radius**2 for radius in (15, 20))
    return compute_surface_metrics(inner, outer, np.array([2.0, 1, 1]), tolerance_mm)


def test_mean_distance_of_concentric_balls_is_radius_difference():
    assert compare_concentric_balls(2.85).mean_surface_mm == pytest.approx(5, abs=1)


def test_surface_dice_depends_on_tolerance():
    assert compare_concentric_balls(2.85).surface_dice < 0.02
    assert compare_concentric_balls(7).surface_dice == 1
