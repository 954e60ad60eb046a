"""Observation models, their predictive distributions and target transforms."""
