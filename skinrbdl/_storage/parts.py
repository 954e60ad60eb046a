"""The tag of each class that a stored model can contain. Tags are part of the format."""

from .._core.calibration.noise_tracking import NoiseTracker
from .._core.likelihoods.categorical import Categorical
from .._core.likelihoods.regression import TransformedT
from .._core.likelihoods.transform import Transform
from .._core.model import Model
from .._core.networks.embedding import Embedding
from .._core.networks.mlp import StackedMLP
from .._core.networks.module import ModuleNetwork
from .._core.networks.siren import Siren
from .._core.posteriors.laplace import LinearizedPosterior
from .._core.posteriors.sfr import SFRPosterior
from .._core.terms.distances import FeatureDistance, SubspaceDistance
from .._core.terms.extrapolation import InputDistanceTerm, NumericDistanceTerm
from .._core.terms.fourier import FourierTerm
from .._core.terms.fourier_model import FourierModel
from .._core.terms.levels import LevelTerm, RandomEffects
from .._core.terms.time import TimeTerm
from .._core.update import StreamState
from .._preprocessing.added_features import NewLevels, PopulatedColumn, VaryingFields
from .._preprocessing.buffered_table import BufferedTable
from .._preprocessing.columns.category import Category, OrderedCategory
from .._preprocessing.columns.date import Date
from .._preprocessing.columns.duration import Duration
from .._preprocessing.columns.empty import Empty
from .._preprocessing.columns.number import Number
from .._preprocessing.columns.text import Text
from .._preprocessing.encoder import Encoder
from .._preprocessing.features import ArrayFeatures, TableFeatures
from .._preprocessing.replay_buffer import ReplayBuffer
from .._preprocessing.schema import Schema
from .._preprocessing.target_encoding import TargetEncoding
from .._preprocessing.targets import ClassTargets, NumericTargets
from .legacy.likelihood import LegacyTransformedT
from .legacy.model import LegacyModel
from .legacy.posteriors import LegacySFRPosterior, SampledPosterior

#: The parts that a fit or an update creates.
CURRENT_PARTS: dict[str, type] = {
    "encoder": Encoder,
    "schema": Schema,
    "category": Category,
    "ordered category": OrderedCategory,
    "number": Number,
    "text": Text,
    "date": Date,
    "duration": Duration,
    "empty": Empty,
    "target encoding": TargetEncoding,
    "table features": TableFeatures,
    "array features": ArrayFeatures,
    "numeric targets": NumericTargets,
    "class targets": ClassTargets,
    "replay buffer": ReplayBuffer,
    "buffered table": BufferedTable,
    "new levels": NewLevels,
    "varying fields": VaryingFields,
    "populated column": PopulatedColumn,
    "model": Model,
    "stream state": StreamState,
    "noise tracker": NoiseTracker,
    "mlp": StackedMLP,
    "embedding": Embedding,
    "user module": ModuleNetwork,
    "siren": Siren,
    "transformed t": TransformedT,
    "transform": Transform,
    "categorical": Categorical,
    "linearized posterior": LinearizedPosterior,
    "sfr posterior": SFRPosterior,
    "numeric distance term": NumericDistanceTerm,
    "input distance term": InputDistanceTerm,
    "time term": TimeTerm,
    "feature distance": FeatureDistance,
    "subspace distance": SubspaceDistance,
    "fourier term": FourierTerm,
    "fourier model": FourierModel,
    "level term": LevelTerm,
    "random effects": RandomEffects,
}
#: The parts that only a migration creates.
LEGACY_PARTS: dict[str, type] = {
    "legacy model": LegacyModel,
    "legacy transformed t": LegacyTransformedT,
    "legacy sfr posterior": LegacySFRPosterior,
    "sampled posterior": SampledPosterior,
}
