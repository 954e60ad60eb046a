"""Choices made on held-out rows: calibration, prior precisions and the target transform."""
