"""Stacked networks, with their outputs, gradients, Jacobians and neural tangent kernels."""
