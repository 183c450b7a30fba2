"""Cone-beam CT: forward projection, projection interpolation and reconstruction."""
