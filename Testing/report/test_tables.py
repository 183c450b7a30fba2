from igrt.conebeam.interpolation.evaluation import InterpolationScore
from igrt.contours.comparison import Score
from igrt.report.tables import format_interpolation_rows, format_quality_rows, format_score_rows


def test_score_rows_start_with_qualified_dice():
    (row,) = format_score_rows([Score("Parotid_L", dice=0.81234, origin="propagated", note="cut")])
    expected = [("Structure", "Parotid_L"), ("Dice", "0.812"), ("Contour", "propagated"), ("Note", "cut")]
    assert list(row.items())[:4] == expected


def test_score_rows_distinguish_undefined_from_zero():
    (row,) = format_score_rows([Score("Parotid_L", dice=None, surface_dice=0.0)])
    assert (row["Dice"], row["Surface Dice"]) == ("undefined", "0.000")


def test_quality_rows_include_only_available_measures():
    rows = format_quality_rows({"mvct": {"ssim": 0.5}, "converted": {"ssim": None, "dig": 12.3}})
    assert rows == [
        {"Measure": "DIG, HU²/pixel²", "MVCT": "", "Converted": "12"},
        {"Measure": "SSIM to reference", "MVCT": "0.500", "Converted": "undefined"},
    ]


def test_interpolation_rows_show_gain_over_linear():
    psnr_db = {"linear": 30.0, "learned": 32.5, "exact": None}
    rows = format_interpolation_rows([InterpolationScore(name, value, 0.1, 0.9) for name, value in psnr_db.items()])
    assert [row["Over linear, dB"] for row in rows] == ["+0.00", "+2.50", "undefined"]
