import pytest

from igrt.dose.action_levels import DEFAULT_LEVELS, read_action_levels, select_levels
from igrt.errors import IgrtError
from igrt.pipelines.course.flags import Flag


@pytest.fixture
def read_levels(tmp_path):
    def read_levels(text):
        (tmp_path / "levels.csv").write_text(text, encoding="utf-8")
        return read_action_levels(tmp_path / "levels.csv")

    return read_levels


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        ("Parotids,Dmean,increase 2 Gy", "increase of 2 Gy"),
        ("parotid,mean,+10%", "increase of 10%"),
        ("Parotis li,Volume,20", "decrease of 20%"),
        ("Cord,D0.03cc,4800 cGy", "above 48 Gy"),
        ("PTV_70,D95,66.5", "below 66.5 Gy"),
        ("Body,Skin loss,>10 mm", "above 10 mm"),
    ],
)
def test_level_variants(read_levels, row, rule):
    assert read_levels(f"Structure,Metric,Limit\n{row}")[0].describe_rule() == rule


def test_spreadsheet_export_equals_plain_table(read_levels):
    plain = read_levels("structure,metric,limit\nParotid,Dmean,increase 2.5 Gy")
    assert (
        read_levels("Our levels;;;;\n\nROI;Measure;Condition;Threshold;Unit\nPAROTID;dmean;Increase;2,5;Gy\n") == plain
    )


@pytest.mark.parametrize(
    "row",
    ["Cord,D0.03cc,4500", "Cord,D0.03cc,45 mm", "Parotid,Volume,0.2", "PTV,Dmean,70", "Cord,Dfoo,1", "Cord,Dmax,"],
)
def test_ambiguous_level_is_rejected(read_levels, row):
    with pytest.raises(IgrtError, match="line 3"):
        read_levels(f"structure,metric,limit\nBrainstem,Dmax,54\n{row}")


def test_table_overrides_only_its_side_and_metric(read_levels):
    levels = read_levels("structure,metric,limit\nParotid_L,Dmean,26 Gy\nParotid,Volume,off")
    assert select_levels("Parotid_L", False, levels) == levels[:1]
    assert select_levels("Parotid_R", False, levels) == [DEFAULT_LEVELS[0]]


@pytest.mark.parametrize(
    ("planned", "values", "expected"),
    [(40, [46, 44, 46, 47], (True, 3)), (40, [44, 46, 44, 44], (False, 2)), (47, [47, 47.1, 47, 47], (False, None))],
)
def test_flag_names_fraction_of_crossing(planned, values, expected):
    flag = Flag("SpinalCord", DEFAULT_LEVELS[2], planned, [1, 2, 3, 4], values)
    assert (flag.is_raised, flag.crossing_number) == expected
