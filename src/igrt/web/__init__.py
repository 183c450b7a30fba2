"""The browser interface for the workflow in ``igrt.scene``. trame-slicer renders the views."""
