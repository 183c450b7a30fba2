import numpy as np
import pytest

from igrt.core.projections import Detector, Projections


@pytest.fixture(scope="session")
def create_stack():
    def create_from_views(views):
        return Projections.from_array(np.asarray(views), Detector.create_centred(np.shape(views)[:0:-1], (1, 1)))

    return create_from_views
