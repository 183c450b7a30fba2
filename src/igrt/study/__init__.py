"""Blinded contouring studies, and their statistics."""
