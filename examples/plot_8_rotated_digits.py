"""
A custom CNN on rotated digits
==============================

Any ``torch.nn.Module`` can replace the built-in network. As the rotation of the test images
increases, the accuracy decreases and the predictive entropy increases. Near 90° some digits
resemble other digits, so the entropy partly decreases again.
"""

import matplotlib.pyplot as plt
import torch
from scipy.ndimage import rotate
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from skinrbdl import INRLaplaceClassifier

digits = load_digits()
X_train, X_test, y_train, y_test = train_test_split(
    digits.images[:, None], digits.target, random_state=0
)

torch.manual_seed(0)
cnn = nn.Sequential(
    nn.Conv2d(1, 8, 3, padding=1),
    nn.BatchNorm2d(8),
    nn.ReLU(),
    nn.Conv2d(8, 16, 3, stride=2, padding=1),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(16 * 4 * 4, 10),
)
model = INRLaplaceClassifier(module=cnn, n_members=3, random_state=0).fit(X_train, y_train)

angles = range(0, 91, 15)
rotated_sets = [rotate(X_test, angle, axes=(2, 3), reshape=False, order=1) for angle in angles]
uncertainties = [model.predict_uncertainty(images) for images in rotated_sets]

figure, (accuracy_ax, entropy_ax) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
accuracy_ax.plot(angles, [model.score(images, y_test) for images in rotated_sets], "o-")
accuracy_ax.set(xlabel="Rotation (degrees)", ylabel="Accuracy", ylim=(0, 1.02))
for component in ("total", "aleatoric", "epistemic"):
    mean_entropies = [uncertainty[component].mean() for uncertainty in uncertainties]
    entropy_ax.plot(angles, mean_entropies, "o-", label=component)
entropy_ax.set(xlabel="Rotation (degrees)", ylabel="Mean entropy (nats)")
entropy_ax.legend()
plt.show()
