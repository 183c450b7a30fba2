"""Synthetic patients and phantoms, and simulated MVCT and cone-beam scans."""
