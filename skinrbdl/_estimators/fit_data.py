"""From validated input to a fitted encoder, and to the tensors that ``fit_model`` takes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .._core.fit import FitData
from .._core.training.folds import assign_folds
from .._core.training.split import Rows
from .._core.utils.generator import TensorGenerator
from .._preprocessing.encoder import Encoder
from .._preprocessing.observations import Observations
from .._preprocessing.preparation import Preparation


def encode_fit_data(
    prepare: Callable[[np.random.Generator], Preparation],
    validation: Observations | None,
    n_folds: int,
    random: TensorGenerator,
) -> tuple[Encoder, FitData]:
    """Assign up to ``n_folds`` folds, or none if there are ``validation`` rows, and encode."""

    def to_tensor(array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=random.device)

    def to_optional_tensor(array: np.ndarray | None) -> Tensor | None:
        return None if array is None else to_tensor(array)

    generator = random.create_child().generator
    preparation = prepare(generator)
    first_target = to_tensor(preparation.data.y[:, 0])
    groups = to_tensor(preparation.data.groups)
    folds = assign_folds(first_target, groups, n_folds if validation is None else 0, random)
    data = preparation.fit_fold_features(folds.training_mask.numpy(force=True))
    folds = folds._replace(
        features=to_optional_tensor(data.fold_features),
        feature_mask=to_optional_tensor(data.feature_mask),
        final_features=to_optional_tensor(data.final_features),
    )
    rows = Rows(*map(to_tensor, (data.X, data.y, data.weight)))
    validation_rows = None
    if validation is not None:
        arrays = data.encoder.encode_validation_rows(validation, generator)
        validation_rows = Rows(*map(to_tensor, arrays))
    fit_data = FitData(rows, folds, validation_rows, data.numeric_features, data.time_features)
    return data.encoder, fit_data
