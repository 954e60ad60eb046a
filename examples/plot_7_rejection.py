"""
Rejecting uncertain rows
========================

In selective classification, the most uncertain rows are deferred to a person, so the
uncertainty must rank errors above correct predictions. Noise is added to the digits to raise the
error rate.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skinrbdl import INRLaplaceClassifier
from skinrbdl.plotting import RejectionCurveDisplay

X, y = load_digits(return_X_y=True)
X += np.random.default_rng(0).normal(0, 5, X.shape)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
model = INRLaplaceClassifier(random_state=0).fit(X_train, y_train)

is_error = model.predict(X_test) != y_test
error_rate = is_error.mean()
display = RejectionCurveDisplay.from_estimator(model, X_test, y_test, name="By entropy")
display.ax_.plot([0, error_rate, 1], [error_rate, 0, 0], "k:", label="Oracle")
display.ax_.axhline(error_rate, color="gray", linestyle="--", label="Random")
display.ax_.legend(loc="center right")
plt.show()

# %%
# Accept the 70% of the rows with the lowest entropy:

uncertainty = model.predict_uncertainty(X_test).total
is_accepted = uncertainty <= np.quantile(uncertainty, 0.7)
print(f"Error on all rows: {error_rate:.1%}. On accepted rows: {is_error[is_accepted].mean():.1%}.")
