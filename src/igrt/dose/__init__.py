"""Dose-volume histograms, gamma analysis, and dose on the anatomy of each fraction. No dose is calculated here."""
