"""Folds, the training loop, its objectives, the optimizer and early stopping."""
