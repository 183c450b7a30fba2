"""The panels of ProjectionInterp. They display state and forward input; the logic is in ``igrt.scene.conebeam``."""
