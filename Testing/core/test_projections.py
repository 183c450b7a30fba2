import numpy as np
import pytest

from igrt.core.projections import Detector, Projections, compute_line_integrals


def test_compute_line_integrals_keeps_dead_pixels_finite():
    raw = Projections.from_array(np.array([[[1000, 1000 / np.e, 0, -5]]]), Detector.create_centred((4, 1), (1, 1)))
    assert compute_line_integrals(raw, 1000).view(0)[0] == pytest.approx([0, 1, 11.09, 11.09], abs=0.01)
