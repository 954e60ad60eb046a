"""Conversion of user input to NumPy arrays. Imports neither torch nor ``_core``."""
