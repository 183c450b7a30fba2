"""Registration and contour comparison."""
