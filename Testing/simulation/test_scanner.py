import pytest

from igrt.errors import IgrtError
from igrt.simulation.scanner import Scanner


def test_scanner_names_out_of_range_setting():
    with pytest.raises(IgrtError, match="slice_mm is 0"):
        Scanner(slice_mm=0)
