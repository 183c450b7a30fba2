"""The workflow of ProjectionInterp on a scene."""
