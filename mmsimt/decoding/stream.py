"""Live translation: words go in one at a time, and finished words come out."""

import copy
import itertools
import time
from collections import deque
from typing import NamedTuple

import numpy as np

from mmsimt.data.words import source_words
from mmsimt.decoding.boundaries import Boundaries
from mmsimt.decoding.engine import Engine
from mmsimt.decoding.familiarity import Familiarity
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.decoding.segmenter import Segmenter
from mmsimt.decoding.sentence import Reader, Word, Writer, check_words, cut_sentences
from mmsimt.policies import Policy
from mmsimt_common.errors import UserError
from mmsimt_common.lines import clean

SENTENCES_AT_ONCE = 128  # of one long push
KEPT_DELAYS = 2000
SEGMENT_HINT = "End each sentence, or turn on segment to have the ends found"


class TimedWord(str):
    """A target word, as a stream releases it. It is a string.

    `delay` is the source words that had been read, or the milliseconds of audio. `seconds` is how long it took to
    compute, from the push that released it.
    """

    delay: int
    seconds: float

    def __new__(cls, text: str, delay: int = 0, seconds: float = 0.0) -> "TimedWord":
        word = super().__new__(cls, text)
        word.delay, word.seconds = delay, seconds
        return word


class Sentence(NamedTuple):
    source: list[str]
    words: list[str]


class Stream:
    """Words are never taken back. After a final push, the next one starts afresh.

    `read` counts the source words since then, and `delays` gives that count for each target word. So that it does not
    grow without end, it drops the sentences that earlier pushes finished: with `segment`, or past KEPT_DELAYS.
    `separator` goes between two target words. `ended` has the sentences that the last push finished.

    `push` is `feed`, the engine's steps and `collect`. A server calls them apart, to step many streams together.
    """

    def __init__(
        self,
        engine: Engine,
        policy: Policy,
        regions: np.ndarray | None,
        tokenized: bool,
        segment: bool = False,
        familiarity: Familiarity | None = None,
    ) -> None:
        self.engine, self.policy, self.regions, self.tokenized = engine, policy, regions, tokenized
        if policy.uncounted:
            raise UserError("A stream cannot leave the words that it has read uncounted. Leave out counted=false.")
        model = engine.model
        self.read = 0
        self.delays: list[int] = []
        self.ended: list[Sentence] = []
        self.separator = "" if model.target_language.characters else " "
        self._characters = model.source_language.characters
        self._boundaries = Segmenter(model) if segment else Boundaries(model.direction.source, self._characters)
        self._writers: deque[Writer] = deque()  # of the sentences that are not yet fully collected
        self._familiarity = familiarity
        self._unchecked: list[str] = []
        self._ended = False
        self._fed_at = 0.0

    def push(self, text: str, final: bool = False) -> list[TimedWord]:
        """Takes a source word, or several, and returns the target words that they released."""
        self.feed(text, final)
        words: list[TimedWord] = []
        while True:
            self.engine.advance(self.hypotheses(SENTENCES_AT_ONCE))
            words += self.collect()
            if not self.busy:
                return words

    def feed(self, text: str, final: bool = False) -> None:
        """Takes source words without translating them: all of them or, past a limit, none."""
        self._fed_at = time.perf_counter()
        words = source_words(clean(text), self._characters)
        check_words(words)
        read, boundaries = 0 if self._ended else self.read, copy.copy(self._boundaries)
        unfinished = len(self._writers[0].words) if self._writers else 0
        *whole, rest = cut_sentences(words, final, boundaries, read)
        try:
            self._add(whole, rest)
        except UserError as error:
            raise UserError(f"{error}. {SEGMENT_HINT}") from None
        if self._ended:
            self.delays = []
        elif isinstance(boundaries, Segmenter) or len(self.delays) > KEPT_DELAYS:
            self.delays = self.delays[len(self.delays) - unfinished :]
        self.read, self._boundaries, self._ended, self.ended = read + len(words), boundaries, final, []
        if self._familiarity:
            self._unchecked += words
            if whole:
                self._familiarity.check([" ".join(self._unchecked)])
                self._unchecked = []

    def hypotheses(self, count: int | None = None) -> list[Hypothesis]:
        """What the engine should advance: the oldest sentences that are unfinished."""
        return [writer.hypothesis for writer in itertools.islice(self._writers, count)]

    @property
    def holding(self) -> bool:
        """Whether the newest word waits for the next, to show if a sentence ends there."""
        return self._boundaries.holding

    @property
    def busy(self) -> bool:
        """Whether the words fed so far can release more than has been collected."""
        if not self._writers:
            return False
        oldest = self._writers[0].hypothesis
        oldest.catch_up()
        return oldest.can_step or oldest.done

    def collect(self) -> list[TimedWord]:
        """The words that the engine has finished since the last call."""
        words: list[str] = []
        while self._writers:
            writer = self._writers[0]
            released = writer.release()
            self.delays += writer.delays[len(writer.delays) - len(released) :]
            words += released
            if not writer.hypothesis.done:
                break
            self.engine.release([self._writers.popleft().hypothesis])
            self.ended.append(Sentence([word.text for word in writer.reader.words], writer.words))
        seconds, delays = time.perf_counter() - self._fed_at, self.delays[len(self.delays) - len(words) :]
        return [TimedWord(word, delay, seconds) for word, delay in zip(words, delays, strict=True)]

    def close(self) -> None:
        """Drops what is unfinished, and frees its share of an engine that other streams go on using."""
        self.engine.release(self.hypotheses())
        self._writers.clear()

    def _add(self, whole: list[list[Word]], rest: list[Word]) -> None:
        """The open sentence is changed last, when nothing else can fail."""
        parts = [*((words, True) for words in whole), (rest, False)]
        is_open = self._writers and not self._writers[-1].reader.source.final
        going_on = parts.pop(0) if is_open else None
        new = []
        for words, final in parts:
            if words:
                new.append(Writer(Reader(self.engine.model, self.tokenized, self.regions), self.policy))
                new[-1].reader.add(words, final)
        if going_on:
            self._writers[-1].reader.add(*going_on)
        self._writers += new
