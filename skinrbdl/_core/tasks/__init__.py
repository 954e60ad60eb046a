"""The likelihood, loss, calibration and defaults of regression and of classification."""
