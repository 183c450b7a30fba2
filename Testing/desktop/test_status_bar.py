import numpy as np
import pytest
from PySide6.QtGui import QColor, QPalette

MIN_CONTRAST_RATIO = 4.5  # WCAG level AA
NOTES = [f"Note <{index}>" for index in range(20)]


def compute_contrast_ratio(*colours):
    """Return the WCAG contrast ratio of two colours."""
    srgb = np.array([colour.getRgbF()[:3] for colour in colours])
    linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    luminances = linear @ (0.2126, 0.7152, 0.0722)
    return (luminances.max() + 0.05) / (luminances.min() + 0.05)


def show_notes(desktop, notes):
    desktop.workflow.jobs.set_status_message(*notes)
    desktop.wait_until_idle()


@pytest.mark.parametrize("background", ["#efefef", "#323232"], ids=["light", "dark"])
def test_error_colour_contrasts_with_palette(desktop, background):
    desktop.main_window.setPalette(QPalette(QColor(background)))
    desktop.workflow.jobs.show_background_error("An error")
    desktop.wait_until_idle()
    colour = desktop.get_enabled_widget("Status.statusLabel").palette().color(QPalette.WindowText)
    assert colour.red() > colour.green()
    assert compute_contrast_ratio(colour, QColor(background)) > MIN_CONTRAST_RATIO


def test_short_status_is_not_truncated(desktop):
    show_notes(desktop, NOTES[:6])
    assert desktop.status.splitlines() == NOTES[:6]


def test_long_status_is_truncated(desktop):
    show_notes(desktop, NOTES)
    *visible_notes, last_line = desktop.status.splitlines()
    assert visible_notes == NOTES[:5]
    assert "15 more" in last_line


def test_tooltip_contains_truncated_lines(desktop):
    show_notes(desktop, NOTES)
    assert "Note &lt;19&gt;" in desktop.find_widget("Status.statusLabel").toolTip()


def test_dice_line_is_hidden_without_scores(desktop):
    assert not desktop.find_widget("Status.resultLabel").isVisible()
