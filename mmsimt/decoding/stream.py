"""Live translation: words go in one at a time, and finished words come out."""

import itertools
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from mmsimt.decoding.engine import Engine
from mmsimt.decoding.segmenter import Segmenter
from mmsimt.decoding.sentence import MAX_WORD_CHARACTERS, Reader, Writer
from mmsimt.decoding.streams import Hypothesis
from mmsimt.policies import Policy
from mmsimt_features.errors import UserError
from mmsimt_features.lines import clean

SENTENCES_AT_ONCE = 128  # of one long push
SEGMENT_HINT = "End each sentence, or turn on segment to have the ends found"


@dataclass
class _Sentence:
    writer: Writer
    arrivals: list[int] = field(default_factory=list)  # the stream's word count when each word reached the translator


class Stream:
    """Words are never taken back. After a final push, the next one starts afresh.

    `read` counts the source words since then. `delays` has an entry for each target word of the sentences that the
    last push worked on, so it ends with those of the words that this push returned, and does not grow without end.

    `push` is `feed`, the engine's steps and `collect`. A server calls them apart, to step many streams together.
    """

    def __init__(
        self, engine: Engine, policy: Policy, regions: np.ndarray | None, tokenized: bool, segment: bool = False
    ) -> None:
        self.engine, self.policy, self.regions, self.tokenized = engine, policy, regions, tokenized
        self.read = 0
        self.delays: list[int] = []
        self._segmenter = Segmenter(engine.model) if segment else None
        self._sentences: deque[_Sentence] = deque()  # those that are not yet fully collected
        self._ended = False

    def push(self, text: str, final: bool = False) -> list[str]:
        """Takes a source word, or several, and returns the target words that they released."""
        self.feed(text, final)
        words: list[str] = []
        while True:
            self.engine.advance(self.hypotheses(SENTENCES_AT_ONCE))
            words += self.collect()
            if not self.busy:
                return words

    def feed(self, text: str, final: bool = False) -> None:
        """Takes source words without translating them."""
        words = clean(text).split()
        if any(len(word) > MAX_WORD_CHARACTERS for word in words):
            raise UserError(f"a word is longer than the limit of {MAX_WORD_CHARACTERS:,} characters")
        if self._ended:
            self.read, self._ended = 0, False
        unfinished = len(self._sentences[0].writer.words) if self._sentences else 0
        self.delays = self.delays[len(self.delays) - unfinished :]
        if self._segmenter is None:
            try:
                self._add(words, final, list(range(self.read + 1, self.read + len(words) + 1)))
            except UserError as error:
                raise UserError(f"{error}. {SEGMENT_HINT}") from None
            self.read += len(words)
        else:
            for word in words:
                self.read += 1
                self._add_segmented(self._segmenter.add(word))
            if final:
                self._add_segmented(self._segmenter.finish())
        self._ended = final

    def hypotheses(self, count: int | None = None) -> list[Hypothesis]:
        """What the engine should advance: the oldest sentences that are unfinished."""
        return [sentence.writer.hypothesis for sentence in itertools.islice(self._sentences, count)]

    @property
    def busy(self) -> bool:
        """Whether the words fed so far can release more than has been collected."""
        return any(hypothesis.catch_up() or hypothesis.done for hypothesis in self.hypotheses(1))

    def collect(self) -> list[str]:
        """The words that the engine has finished since the last call."""
        words: list[str] = []
        while self._sentences:
            writer, arrivals = self._sentences[0].writer, self._sentences[0].arrivals
            released = writer.release()
            self.delays += [arrivals[delay - 1] for delay in writer.delays[len(writer.delays) - len(released) :]]
            words += released
            if not writer.hypothesis.done:
                break
            self.engine.release([writer.hypothesis])
            self._sentences.popleft()
        return words

    def close(self) -> None:
        """Drops what is unfinished, and frees its share of an engine that other streams go on using."""
        self.engine.release(self.hypotheses())
        self._sentences.clear()

    def _add_segmented(self, words: list[tuple[str, bool]]) -> None:
        for word, last in words:
            self._add([word], last, [self.read])

    def _add(self, words: list[str], final: bool, arrivals: list[int]) -> None:
        if not self._sentences or self._sentences[-1].writer.reader.source.final:
            reader = Reader(self.engine.model, self.tokenized, self.regions)
            self._sentences.append(_Sentence(Writer(reader, self.policy)))
        self._sentences[-1].writer.reader.add(words, final)
        self._sentences[-1].arrivals += arrivals
