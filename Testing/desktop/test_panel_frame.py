import pytest


@pytest.fixture
def status_label(desktop):
    desktop.workflow.jobs.set_status_message("A message")
    desktop.wait_until_idle()
    return desktop.get_enabled_widget("Status.statusLabel")


def test_status_bar_is_outside_scroll_area(desktop, status_label):
    assert desktop.main_window.isAncestorOf(status_label)
    assert not desktop.main_window.scroll_area.isAncestorOf(status_label)


def test_status_bar_is_visible_only_in_module(desktop, status_label):
    desktop.widget.exit()
    assert not status_label.isVisible()
    desktop.widget.enter()
    assert status_label.isVisible()


@pytest.mark.parametrize(("window_height", "is_collapsed"), [(700, True), (1200, False)])
def test_enter_collapses_data_probe_only_on_small_screen(desktop, window_height, is_collapsed):
    desktop.widget.exit()
    desktop.main_window.resize(540, window_height)
    desktop.widget.enter()
    assert desktop.main_window.data_probe.collapsed == is_collapsed


@pytest.mark.parametrize("was_collapsed", [False, True])
def test_exit_restores_data_probe(desktop, was_collapsed):
    desktop.widget.exit()
    desktop.main_window.data_probe.collapsed = was_collapsed
    desktop.widget.enter()
    desktop.widget.exit()
    assert desktop.main_window.data_probe.collapsed == was_collapsed
