from support.desktop.fixtures import desktop  # noqa: F401
