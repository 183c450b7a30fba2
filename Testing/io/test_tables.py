import csv
import io
import zipfile

import pytest
from hypothesis import given, strategies

from igrt.errors import IgrtError
from igrt.io.tables import read_records, read_rows, write_csv


def read_cells(directory, content):
    (directory / "table.csv").write_bytes(content)
    return [cells for _, cells in read_rows(directory / "table.csv")[0]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "mac-roman"])
@pytest.mark.parametrize("name", ["José", "Jürgen", "Søren"])
def test_read_rows_decodes_accented_name(tmp_path, encoding, name):
    rows = [["observer", "case", "condition", "file"], [name, "A", "MVCT", "a.seg.nrrd"]]
    assert read_cells(tmp_path, "".join(",".join(row) + "\r\n" for row in rows).encode(encoding)) == rows


@given(strategies.text(strategies.characters(categories=["L", "Sc"]), min_size=1, max_size=6))
def test_read_rows_preserves_any_utf8_name(tmp_path_factory, name):
    assert read_cells(tmp_path_factory.getbasetemp(), f"case,days\n{name},3\n".encode())[1] == [name, "3"]


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\r\na b;c\r\n1,5;2\r\n",
        '"sep=:"\na b:c\n1,5:2\n',
        'a b\tc\r"1,5"\t2\r',
        '"a\nb",c\n"1,5",2\n',
    ],
)
def test_read_rows_parses_excel_dialect(tmp_path, text):
    assert read_cells(tmp_path, text.encode()) == [["a b", "c"], ["1,5", "2"]]


def test_read_rows_finds_separator_below_long_title(tmp_path):
    assert read_cells(tmp_path, b"Study\nRoom 2\nMarch\na;b\n1;2\n")[-1] == ["1", "2"]


def test_read_rows_rejects_workbook(tmp_path):
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(IgrtError, match="save the sheet as CSV"):
        read_cells(tmp_path, workbook.getvalue())


def test_read_records_names_missing_heading(tmp_path):
    (tmp_path / "table.csv").write_text("case,scan\nA,a.nrrd\n")
    with pytest.raises(IgrtError, match=r"headings with file\..*'scan'"):
        read_records(tmp_path / "table.csv", {"case": "case", "file": "file"}, ["case", "file"])


def test_write_csv_escapes_text(tmp_path):
    write_csv([{"structure": "=1+1", "dice": None, "shift": -1.5}, {"structure": 'a,"b"'}], tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=1+1", "", "-1.5"], ['a,"b"', "", ""]]
