"""Distributions over the functions of a network. No posterior depends on the task."""
