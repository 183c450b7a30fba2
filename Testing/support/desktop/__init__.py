"""A strict stand-in for the parts of desktop Slicer that the slicer-core wheel lacks."""
