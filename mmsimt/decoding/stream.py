"""Live translation: words go in one at a time, and finished words come out."""

import numpy as np

from mmsimt.decoding.engine import Engine
from mmsimt.decoding.sentence import Reader, Writer
from mmsimt.policies import Policy
from mmsimt_features.lines import clean


class Stream:
    """After a final word, the next push starts a new sentence."""

    def __init__(self, engine: Engine, policy: Policy, regions: np.ndarray | None, tokenized: bool) -> None:
        self.engine, self.policy, self.regions, self.tokenized = engine, policy, regions, tokenized
        self.writer = self._new_sentence()

    def push(self, text: str, final: bool = False) -> list[str]:
        """Takes a source word, or several, and returns the target words that they released."""
        if self.writer.hypothesis.done:
            self.writer = self._new_sentence()
        self.writer.reader.add(clean(text).split(), final)
        self.engine.advance([self.writer.hypothesis])
        if self.writer.hypothesis.done:
            self.engine.release([self.writer.hypothesis])
        return self.writer.release()

    def _new_sentence(self) -> Writer:
        return Writer(Reader(self.engine.model, self.tokenized, self.regions), self.policy)
