import pytest

from igrt.segmentation.automatic import segment


@pytest.fixture(scope="session")
def planned(day, segmenter):
    return segment(day.planning, segmenter=segmenter)
