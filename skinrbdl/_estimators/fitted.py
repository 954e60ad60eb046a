"""The state of a fitted estimator, and prediction on a table in chunks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .._core.model import Model
from .._core.terms.base import Inputs
from .._core.terms.levels import LevelTerm
from .._core.update import StreamState, update_model
from .._core.utils.devices import disable_autocast
from .._core.utils.memory import count_chunk_rows, iter_slices, round_to_blocks
from .._preprocessing.encoder import ENCODING_CHUNK_ELEMENTS, Encoder
from .._preprocessing.observations import Observations
from .._preprocessing.replay_buffer import ReplayBuffer
from .._preprocessing.table import Table

#: Maps a chunk's inputs and its row indices to results, each (C, n, ...) or (n,).
ChunkFunction = Callable[[Inputs, np.ndarray], Sequence[Tensor]]


@dataclass(frozen=True)
class FittedState:
    """Everything that a fit produces. Only ``partial_fit`` reads the last two fields."""

    encoder: Encoder
    model: Model[Any, Any]
    stream: StreamState
    replay_buffer: ReplayBuffer | None = None

    def condition_on_rows(self, data: Observations) -> Self:
        """Return the state of an SFR model given new rows. The networks do not change."""
        model = self.model
        stream = self.stream
        to_tensor = partial(torch.as_tensor, device=model.device)
        # Without the term, a new level stays unknown and is imputed.
        adds_levels = any(isinstance(term, LevelTerm) for term in model.terms)
        encoder = self.encoder.extend_features(data.table, model.likelihood.n_latent, adds_levels)
        generator = stream.create_generator(model.device).generator
        with torch.inference_mode(False), disable_autocast(model.device):
            for parsed, y, weight in encoder.iter_merged_chunks(data, generator):
                X, _ = encoder.encode(parsed)
                inputs = Inputs.from_encoded(to_tensor(X), encoder.added_feature_kinds)
                model, stream = update_model(model, stream, inputs, to_tensor(y), to_tensor(weight))
        return replace(self, encoder=encoder, model=model, stream=stream)

    def map_chunks(self, table: Table, function: ChunkFunction) -> list[np.ndarray]:
        """Apply ``function`` to each chunk of ``table``; join its results with the rows first."""
        results: list[np.ndarray] = []
        needs_autograd = self.model.posterior.network.needs_autograd
        with torch.inference_mode(not needs_autograd), disable_autocast(self.model.device):
            for inputs, rows in self._iter_inputs(table):
                chunks = [values.numpy(force=True) for values in function(inputs, rows)]
                chunks = [chunk.swapaxes(0, 1) if chunk.ndim > 1 else chunk for chunk in chunks]
                results = results or [np.empty((len(table), *chunk.shape[1:])) for chunk in chunks]
                for result, chunk in zip(results, chunks, strict=True):
                    result[rows] = chunk
        return results

    def _iter_inputs(self, table: Table) -> Iterator[tuple[Inputs, np.ndarray]]:
        """Yield encoded chunks of bounded size, with their row indices in ``table``."""
        chunk_rows = self.model.chunk_rows
        parsed_rows = count_chunk_rows(math.prod(table.shape[1:]), ENCODING_CHUNK_ELEMENTS)
        parsed_rows = round_to_blocks(parsed_rows, chunk_rows)
        for block in iter_slices(len(table), parsed_rows):
            parsed = self.encoder.parse_table(table[block] if len(table) > parsed_rows else table)
            for chunk in iter_slices(len(parsed.matrix), chunk_rows):
                X, is_imputed = self.encoder.encode(parsed.select_rows(chunk))
                # A complete row needs only one of its identical imputations.
                for imputations, mask in ((X[:1], ~is_imputed), (X, is_imputed)):
                    index = np.flatnonzero(mask)
                    for rows in iter_slices(len(index), max(chunk_rows // len(imputations), 1)):
                        inputs = self._to_inputs(imputations.take(index[rows], 1))
                        yield inputs, block.start + chunk.start + index[rows]

    def _to_inputs(self, X: np.ndarray) -> Inputs:
        tensor = torch.as_tensor(X, device=self.model.device)
        return Inputs.from_encoded(tensor, self.encoder.added_feature_kinds)
