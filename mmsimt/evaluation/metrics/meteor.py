"""METEOR (Banerjee and Lavie 2005), as NLTK computes it. Its scores differ from those of the Meteor 1.5 jar."""

import functools
from types import SimpleNamespace
from typing import Any, Self

from pydantic import model_validator
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics.base import Metric
from mmsimt_common.errors import missing_extra, unknown

_NO_SYNONYMS = SimpleNamespace(synsets=lambda _: [])  # WordNet has only English ones, and is a download
_tokenize = Tokenizer13a()


class Meteor(Metric):
    """The mean over sentences, times 100. Words match if they are equal or, with a `stemmer`, have the same stem."""

    stemmer: str | None = None  # a language of Snowball's, such as german

    @model_validator(mode="after")
    def _can_be_loaded(self) -> Self:
        _scorer(self.stemmer)  # now, and not after hours of decoding
        return self

    def sentence(self, instance: Instance) -> float | None:
        if not instance.reference:
            return None
        texts = instance.reference, instance.prediction
        return 100 * _scorer(self.stemmer)(
            *((text if instance.tokenized else _tokenize(text)).split() for text in texts)
        )


@functools.cache
def _scorer(language: str | None) -> Any:
    try:
        from nltk.stem import SnowballStemmer
        from nltk.translate.meteor_score import single_meteor_score
    except ModuleNotFoundError:
        raise missing_extra("METEOR", "meteor") from None
    if language and language not in SnowballStemmer.languages:
        raise unknown("stemmer", language, SnowballStemmer.languages)
    stem = functools.lru_cache(100_000)(SnowballStemmer(language).stem) if language else str
    return functools.partial(single_meteor_score, stemmer=SimpleNamespace(stem=stem), wordnet=_NO_SYNONYMS)
