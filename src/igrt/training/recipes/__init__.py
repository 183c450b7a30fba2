"""One training procedure for each kind of model."""
