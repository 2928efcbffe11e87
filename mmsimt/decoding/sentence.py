"""Between the user's words and the engine's pieces."""

from dataclasses import dataclass

import numpy as np

from mmsimt.data.moses import Detokenizer, tokenize_word
from mmsimt.decoding.model import Model
from mmsimt.decoding.streams import Hypothesis, Source
from mmsimt.policies import Policy
from mmsimt_features.errors import UserError

MAX_WORD_CHARACTERS = 1000


@dataclass(frozen=True)
class Translation:
    """`delays[t]` is the number of source words read when target word t was complete.

    In a model whose unit is the piece, `delays` and `source_length` count pieces on both sides.
    """

    text: str
    delays: list[int]
    source_length: int
    runners_up: tuple[str, ...] = ()  # the rest of a beam, the best first, in the form of the training text


class Reader:
    """Turns the user's words into the units of a source."""

    def __init__(self, model: Model, tokenized: bool, regions: np.ndarray | None) -> None:
        self.model = model
        self.raw = model.card.tokenized and not tokenized
        self.source = Source(regions)
        self.words = 0
        self.word_of_unit: list[int] = []  # counted from 1

    def add(self, words: list[str], final: bool) -> None:
        units, owners = [], []
        for number, word in enumerate(words, self.words + 1):
            if len(word) > MAX_WORD_CHARACTERS:
                raise UserError(f"a word is longer than the limit of {MAX_WORD_CHARACTERS:,} characters")
            for token in tokenize_word(word, self.model.card.source) if self.raw else (word,):
                pieces = self.model.vocabularies.source.encode((token,))
                new = [pieces] if self.model.card.unit == "word" else [[piece] for piece in pieces]
                units += new
                owners += [number] * len(new)
        self.source.extend(units, final)
        self.words += len(words)
        self.word_of_unit += owners


class Writer:
    """Turns a hypothesis's pieces into finished words."""

    def __init__(self, reader: Reader, policy: Policy) -> None:
        model = reader.model
        self.reader = reader
        self.hypothesis = Hypothesis(reader.source, policy)
        self.words: list[str] = []
        self.delays: list[int] = []  # in the user's words
        self._detokenizer = Detokenizer(model.card.target, model.casing) if reader.raw else None
        self._token = ""
        self._seen = 0

    def release(self) -> list[str]:
        """The words that have been finished since the last call."""
        before = len(self.words)
        hypothesis, vocabulary = self.hypothesis, self.reader.model.vocabularies.target
        for piece, read in zip(hypothesis.pieces[self._seen :], hypothesis.delays[self._seen :], strict=True):
            self._token += vocabulary.texts[piece]
            if vocabulary.ends_word[piece]:
                self._end_token(self.reader.word_of_unit[read - 1])
        self._seen = len(hypothesis.pieces)
        if hypothesis.done:
            self._end_token(self.reader.words)
            self._emit(self._detokenizer.flush() if self._detokenizer else [], self.reader.words)
        return self.words[before:]

    def translation(self) -> Translation:
        self.release()
        model, text = self.reader.model, " ".join(self.words)
        runners_up = tuple(map(model.vocabularies.target.decode, self.hypothesis.runners_up))
        if model.card.unit == "piece":
            return Translation(text, list(self.hypothesis.delays), len(self.reader.word_of_unit), runners_up)
        return Translation(text, list(self.delays), self.reader.words, runners_up)

    def _end_token(self, delay: int) -> None:
        token, self._token = self._token, ""
        if token:
            self._emit(self._detokenizer.add(token) if self._detokenizer else [token], delay)

    def _emit(self, words: list[str], delay: int) -> None:
        self.words += words
        self.delays += [delay] * len(words)
