"""MVCT to kVCT: the network, slice streaming, input checks and image metrics."""
