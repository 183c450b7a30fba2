"""MRML nodes to and from engine types, and the workflow on a scene. RAS exists only here."""
