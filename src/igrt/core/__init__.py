"""The domain model: geometry, headers, structures, organs and options. Nothing here reads or writes patient files."""
