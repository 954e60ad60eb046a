"""Free text: a category that is also tokenized into words."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import HashingVectorizer

from ..cells import Cells
from .base import NUMBER, Field
from .category import Category

# Thai, Japanese and Chinese put no space between words, so each character is a token.
_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED_SCRIPTS}]|[^\W{_UNSPACED_SCRIPTS}]+")
_WORD_BREAK = re.compile(rf"[ {_UNSPACED_SCRIPTS}]")
# A column with at most this many distinct texts is a plain category.
_MAX_CATEGORY_TEXTS = 32


@dataclass(frozen=True)
class Text(Category):
    """Words and bigrams are hashed into ``n_buckets``, so no vocabulary is stored."""

    n_buckets: int = 2**20

    @classmethod
    def infer_from_cells(cls, cells: Cells) -> Self | None:
        texts = cells.nonmissing_texts
        n_phrases = sum(1 for text in texts if _WORD_BREAK.search(text))
        if cells.categorical or len(texts) <= _MAX_CATEGORY_TEXTS or 2 * n_phrases < len(texts):
            return None
        return super().infer_from_cells(cells)

    @property
    def fields(self) -> list[Field]:
        return [*super().fields, NUMBER]

    def parse_cells(self, cells: Cells) -> list[np.ndarray]:
        word_counts = cells.map_texts(lambda text: len(_WORD.findall(text)))
        return [*super().parse_cells(cells), np.log1p(word_counts)]

    def extract_tokens(self, cells: Cells) -> list[csr_array]:
        texts, inverse = cells.factorized_text
        words = [_WORD.findall(text.casefold()) for text in texts]
        bigrams = (map(" ".join, pairwise(text_words)) for text_words in words)
        vectorizer = HashingVectorizer(
            analyzer=iter, n_features=self.n_buckets, alternate_sign=False, dtype=np.float32
        )
        return [csr_array(vectorizer.transform(tokens))[inverse] for tokens in (words, bigrams)]
