"""Reading and writing volumes, structures, transforms and tables."""
