"""Automatic contours: the organ network and its postprocessing."""
