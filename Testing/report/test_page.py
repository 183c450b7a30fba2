from igrt.report.page import Section, write_page


def test_write_page_escapes_table_cells(tmp_path):
    rows = [{"Structure": "<script>x</script>", "Dice": "undefined"}]
    write_page("Title", [Section("Dice", "", rows=rows)], tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert "<td>&lt;script&gt;x&lt;/script&gt;</td><td>undefined</td>" in page
