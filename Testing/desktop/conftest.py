from support.desktop.fixtures import desktop, isolated_desktop  # noqa: F401
