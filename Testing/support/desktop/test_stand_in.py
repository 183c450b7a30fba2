import gc
import sys

import pytest

from support.desktop import pythonqt, widgets


def evaluate_statements(statements, qt):
    """Return the repr of the last statement's value, or "!" and the type of the exception."""
    namespace = {"qt": qt, "gc": gc, "sys": sys}
    try:
        exec("\n".join(statements[:-1]), namespace)
        return repr(eval(statements[-1], namespace))
    except Exception as error:
        return f"!{type(error).__name__}"


def test_stand_in_matches_recorded_pythonqt_behaviour(desktop, data):
    lines = (data.parent / "slicer/pythonqt-behaviour.txt").read_text().splitlines()[1:]
    expected = dict(line.split(" => ") for line in lines if "QProcess()" not in line and "QByteArray" not in line)
    assert {case: evaluate_statements(case.split(" ;; "), desktop.qt) for case in expected} == expected
    assert "no signal" in pythonqt.recorded_errors[0]
    assert "ZeroDivisionError" in pythonqt.recorded_errors[1]
    pythonqt.recorded_errors.clear()


def test_wrapper_hides_attributes_that_slicer_lacks(desktop):
    selector = desktop.widget.view.panels["Load"].ui.mvctSelector
    for name in ("activate_node", "currentText", "setCurrentNod"):
        with pytest.raises(AttributeError):
            getattr(selector, name)


def test_load_ui_records_unknown_property(tmp_path):
    form = '<widget class="qMRMLNodeComboBox" name="a"><property name="nodeType"><string>x</string></property></widget>'
    (tmp_path / "a.ui").write_text(f'<ui version="4.0">{form}</ui>')
    widgets.load_ui(str(tmp_path / "a.ui"))
    assert pythonqt.recorded_errors.pop() == "a has no property nodeType"
