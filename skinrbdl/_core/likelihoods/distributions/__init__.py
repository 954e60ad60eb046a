"""Predictive distributions: mixtures over members and posterior samples."""
