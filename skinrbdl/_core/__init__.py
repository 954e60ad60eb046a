"""The model on tensors: networks, likelihoods, training, calibration, posteriors and terms.

Shapes use the same letters throughout: M members, n rows, O network outputs, of which the first
C are latent functions (one for each class or target), T targets, D weights of the INR,
S posterior samples, R columns of a covariance factor and m inducing points. Inputs have their
rows on the first axis. Everything computed from them has its rows on the last axis, which keeps
small matrix products fast.
"""
