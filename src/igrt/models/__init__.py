"""The model file format, the architecture registry, the bundled weights and device selection."""
