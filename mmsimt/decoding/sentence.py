"""Between the user's words and the engine's pieces."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mmsimt.backends import Source
from mmsimt.backends.base import LEAST_GROWTH
from mmsimt.config.schema import MAX_PIECES
from mmsimt.data.moses import Detokenizer
from mmsimt.data.tokenizer import WordJoiner
from mmsimt.data.words import SPACE, join_target, target_words
from mmsimt.decoding.boundaries import is_abbreviation
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.decoding.verbatim import Restorer, Verbatim
from mmsimt.models.model import Model
from mmsimt.policies import Policy
from mmsimt_common.errors import UserError
from mmsimt_common.lines import clean

MAX_WORD_CHARACTERS = 1000
PRETRAINED_GROWTH = 6  # its tokeniser may need far more pieces for the target language than for the source

_FINAL_STOP = re.compile(r"(.*?)([.!?]+)")


@dataclass(frozen=True)
class Translation:
    """`delays[t]` is the number of source words read when target word t was complete.

    In a model whose unit is the piece, `delays` and `source_length` count pieces on both sides. In a script without
    spaces, a character counts as a word.
    """

    text: str
    delays: list[int]
    source_length: int
    runners_up: tuple[str, ...] = ()  # the rest of a beam, the best first, in the form of the training text


class Word(NamedTuple):
    text: str
    arrival: int  # how many of the user's words had come when it could go to the translator


def check_words(words: Sequence[str]) -> None:
    if any(len(word) > MAX_WORD_CHARACTERS for word in words):
        raise UserError(f"a word is longer than the limit of {MAX_WORD_CHARACTERS:,} characters")


class Cutter(Protocol):
    """Both methods return the words that can go to the translator, each with whether it ends its sentence."""

    def add(self, word: str, final: bool = False) -> list[tuple[str, bool]]: ...

    def finish(self) -> list[tuple[str, bool]]: ...


def cut_sentences(words: Sequence[str], final: bool, cutter: Cutter, read: int = 0) -> list[list[Word]]:
    """The sentences that these words complete, and then the start of the next. Any of them may be empty."""
    passed = []
    for place, word in enumerate(words, 1):
        passed += [(*each, read + place) for each in cutter.add(word, final and place == len(words))]
    if final:
        passed += [(*each, read + len(words)) for each in cutter.finish()]
    sentences: list[list[Word]] = [[]]
    for text, last, arrival in passed:
        sentences[-1].append(Word(text, arrival))
        if last:
            sentences.append([])
    return [*sentences, []] if final else sentences


class Reader:
    """Turns the user's words into the units of one sentence."""

    def __init__(self, model: Model, tokenized: bool, regions: np.ndarray | None) -> None:
        self.model = model
        self.raw = model.card.tokenized and not tokenized
        growth = max(
            PRETRAINED_GROWTH if model.card.pretrained else LEAST_GROWTH, math.ceil(1.5 / model.direction.length_ratio)
        )
        limits = min(model.network.limits[0], MAX_PIECES), min(model.network.limits[1], 2 * MAX_PIECES)
        self.source = Source(regions, end=model.vocabularies.source.end, limits=limits, growth=growth)
        self.verbatim = Verbatim(model, self.raw)
        self.arrivals: list[int] = []  # of each unit
        self.words: list[Word] = []

    def add(self, words: Sequence[Word], final: bool) -> None:
        """Takes all of the words or, past a limit, none."""
        with self.verbatim.all_or_nothing():
            units, arrivals = self._units(words, final)
            self.source.extend(units, final)
        self.arrivals += arrivals
        self.words += words

    def encode_target(self, text: str) -> list[int]:
        """The pieces in which the model would write this translation of the sentence."""
        model, tokenizer = self.model, self.model.vocabularies.target
        words = target_words(clean(text), model.target_language.characters)
        check_words(words)
        tokens = self.verbatim.target_tokens(words)
        pieces = tokenizer.encode(tokens)
        if own := model.target_language.piece_set:
            pieces = [part for piece in pieces for part in ([piece] if piece in own else tokenizer.respell(piece, own))]
        if len(pieces) > (limit := min(self.source.limits[1], MAX_PIECES)):
            raise UserError(f"the translation is longer than the limit of {limit:,} subwords")
        return pieces

    def _units(self, words: Sequence[Word], final: bool) -> tuple[list[list[int]], list[int]]:
        model, units, arrivals = self.model, [], []
        encode, in_words = model.vocabularies.source.encode, model.card.unit == "word"
        for place, (text, arrival) in enumerate(words, 1):
            inner_stop = text[-1] == "." and not (final and place == len(words))
            abbreviation = inner_stop and is_abbreviation(text, model.direction.source)
            for token in self.verbatim.tokens(text, abbreviation, arrival):
                pieces = encode((token,))
                for unit in [pieces] if in_words else [[piece] for piece in pieces]:
                    units.append(unit)
                    arrivals.append(arrival)
        return units, arrivals


class Writer:
    """Turns a hypothesis's pieces into finished words."""

    def __init__(self, reader: Reader, policy: Policy) -> None:
        model = reader.model
        self.reader = reader
        self.hypothesis = Hypothesis(reader.source, policy)
        self.words: list[str] = []
        self.delays: list[int] = []  # in the user's words
        self._detokenizer = Detokenizer(model.direction.target, model.target_language.casing) if reader.raw else None
        self._restorer = Restorer(reader.verbatim)
        self._joiner = WordJoiner(model.vocabularies.target)
        self._characters = model.target_language.characters
        self._seen = 0

    def release(self) -> list[str]:
        """The words that have been finished since the last call."""
        before = len(self.words)
        hypothesis = self.hypothesis
        for piece, read in zip(hypothesis.pieces[self._seen :], hypothesis.delays[self._seen :], strict=True):
            self._take(self._joiner.add(piece), read)
        self._seen = len(hypothesis.pieces)
        whole = len(self.reader.arrivals)
        if hypothesis.done and whole:
            self._take(self._joiner.flush(), whole)
            self._emit(self._detokenizer.flush() if self._detokenizer else [], whole)
            self._keep(self._restorer.take_missing(), whole)
        return self.words[before:]

    def _take(self, tokens: list[str], read: int) -> None:
        for token in tokens:
            self._emit(self._detokenizer.add(token) if self._detokenizer else [token], read)

    def _emit(self, words: list[str], read: int) -> None:
        """A number or name that the network left out goes before the sentence's full stop."""
        for word in words:
            word = self._restorer.restore(word, self.reader.arrivals[read - 1])
            may_miss = self.reader.verbatim.kept and self.reader.source.final and read == len(self.reader.arrivals)
            end = _FINAL_STOP.fullmatch(word) if may_miss else None
            missing = self._restorer.take_missing() if end else []
            if end and missing:
                stem, stop = end.groups()
                self._keep([stem, *missing[:-1], missing[-1] + stop] if stem else [*missing, word], read)
            else:
                self._keep([word], read)

    def _keep(self, words: list[str], read: int) -> None:
        if self._characters:
            words = [part for word in words for part in re.findall(" ?[^ ]", word.replace(SPACE, " "))]
        for word in filter(None, words):
            self.words.append(word)
            self.delays.append(self.reader.arrivals[read - 1])


def translation(writers: Sequence[Writer]) -> Translation:
    """Of a line, from the finished writers of its sentences."""
    model = writers[0].reader.model
    characters, vocabulary = model.target_language.characters, model.vocabularies.target
    text = join_target([word for writer in writers for word in writer.release()], characters)
    beams = zip(*(writer.hypothesis.runners_up for writer in writers), strict=False)
    runners_up = tuple(join_target(" ".join(map(vocabulary.decode, each)).split(), characters) for each in beams)
    if model.card.unit == "word":
        delays = [delay for writer in writers for delay in writer.delays]
        return Translation(text, delays, writers[-1].reader.arrivals[-1], runners_up)
    delays, before = [], 0
    for writer in writers:
        delays += [before + delay for delay in writer.hypothesis.delays]
        before += len(writer.reader.arrivals)
    return Translation(text, delays, before, runners_up)
