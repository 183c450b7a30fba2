import pytest

from igrt.errors import IgrtError
from igrt.io.density_tables import read_density_table


@pytest.mark.parametrize(
    ("text", "density_type"),
    [
        ("CT number;Density\nHU;g/cm³\n-1000;0\n0;1\n900;1,5\n", "mass"),
        ("CT-Zahl;Elektronendichte\n-1000;0\n0;1\n900;1,5\n", "electron"),
        ("Insert,Mean HU,SD HU,Density\nAir,-1000,3,0\nWater,0,4,1\nBone,900,9,1.5\nStd Dev,950,3,0.76\n", "any"),
        ("Scanner 2\n-1000,0\n0,1\n900,1.5\n", "any"),
    ],
)
def test_read_density_table_reads_only_measurements(tmp_path, text, density_type):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    table = read_density_table(tmp_path / "table.csv")
    assert list(table) == [density_type]
    assert [values.tolist() for values in table[density_type]] == [[-1000, 0, 900], [0, 1, 1.5]]


def test_read_density_table_names_unrecognised_quantity(tmp_path):
    (tmp_path / "table.csv").write_text("HU,Stopping power\n-1000,0\n0,1\n900,1.5\n")
    with pytest.raises(IgrtError, match="'Stopping power'"):
        read_density_table(tmp_path / "table.csv")
