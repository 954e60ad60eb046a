"""Tensor utilities that every other package of the core may import."""
