import numpy as np
import pytest
from hypothesis import given, strategies

from igrt.errors import IgrtError
from igrt.io.traces import read_trace
from support.shapes import SEEDS


def write_trace(directory, text):
    path = directory / "trace.csv"
    path.write_text(text)
    return path


@given(SEEDS, strategies.sampled_from(",;\t "), strategies.booleans(), strategies.booleans(), strategies.booleans())
def test_read_trace_accepts_any_csv_dialect(tmp_path_factory, seed, separator, decimal_comma, has_headings, has_title):
    values = np.r_[1.5, -1.25, np.random.default_rng(seed).normal(size=8).round(3)]
    rows = [[f"{index / 4}", f"{value}"] for index, value in enumerate(values)]
    if decimal_comma and separator != ",":
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    if has_headings:
        rows.insert(0, ["Time", "AMPLITUDE"])
    lines = [separator.join(row) for row in rows]
    if has_title:
        lines = ["Room 2, 3 March", "", *lines]
    path = tmp_path_factory.mktemp("trace") / "trace.csv"
    path.write_text("\r\n".join([*lines, "", ""]), encoding="utf-8-sig")
    np.testing.assert_array_equal(read_trace(path), values)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5\n0.1\n0.7\n", [0.5, 0.1, 0.7]),
        ("seconds,phase,diaphragm_mm\n0,0.9,18\n1,0.1,17\n2,0.3,3\n", [18, 17, 3]),
        ("view,phase\n1,0.9\n2,0.1\n", [0.9, 0.1]),
    ],
)
def test_read_trace_selects_breathing_column(tmp_path, text, expected):
    assert read_trace(write_trace(tmp_path, text)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,5\n0,1\n0,7\n", "decimal"),
        ("a,b\n3.0,1\n2,0\n", "which column"),
        ("t,amplitude\n0,3\n1,\n2,1\n", "Line 3"),
        ("amplitude\n3\nnan\n1\n", "Line 3"),
        ("nothing here\n", "no numbers"),
    ],
)
def test_read_trace_rejects_invalid_table(tmp_path, text, message):
    with pytest.raises(IgrtError, match=message):
        read_trace(write_trace(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        "Time,Amplitude\ns,mm\n0,3\n1,1\n2,2\n",
        "Time,Amplitude\n[s],[a.u.]\n0,3\n1,1\n2,2\n",
        "Time,Amplitude\n0,3\n1,1\n2,2\nMean,2\nSD,1\n",
        "Time,Amplitude\n0,3\n1,1\n2,2\nMax,3\nEnd of trace\n",
        "Time,Amplitude\n0,3\nTime,Amplitude\n1,1\n2,2\n",
        "Gantry position,Value\ndeg,mm\n359,3\n0,1\n1,2\n",
    ],
)
def test_read_trace_reads_only_samples(tmp_path, text):
    assert read_trace(write_trace(tmp_path, text)).tolist() == [3, 1, 2]


def test_read_trace_names_unrecognised_columns(tmp_path):
    with pytest.raises(IgrtError, match="'Belt', 'Marker'"):
        read_trace(write_trace(tmp_path, "Belt,Marker\n3.0,1\n2,0\n"))
