"""Translation through a third language: one translator's words stream into the next."""

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from mmsimt.decoding.sentence import Translation
from mmsimt.decoding.stream import KEPT_DELAYS, Stream, TimedWord
from mmsimt.decoding.translator import Image, Translator
from mmsimt.models.model import Model
from mmsimt.policies import Policy
from mmsimt_common.errors import UserError


class Pivot(Translator):
    """Delays count the first source. A `policy` that is given later is the first translator's."""

    def __init__(self, first: Translator, second: Translator, policy: str | Policy | None = None) -> None:
        """`policy` is the second translator's."""
        super().__init__(first.model)
        middle, source = first.models[-1], second.model.direction.source
        if middle.direction.target != source:
            raise UserError(f"The first model writes {middle.direction.target}, but the next reads {source}")
        if middle.target_language.characters or any(each.card.unit != "word" for each in (middle, second.model)):
            raise UserError("A pivot needs models whose unit is the word, and a language with spaces between them")
        self._first, self._second, self._policy = first, second, second.policy(policy)

    @property
    def models(self) -> tuple[Model, ...]:
        return *self._first.models, *self._second.models

    @property
    def seeing(self) -> Translator:
        return self._first.seeing if self._first.seeing.model.card.detector else self._second.seeing

    @property
    def onward(self) -> list[str]:
        own = [self._second.model.digest(), self._second.model.description_digest(), repr(self._policy)]
        return [*self._first.onward, *own, *self._second.onward]

    def regions(self, image: Image) -> np.ndarray | None:
        return self.seeing.regions(image)

    def sweep(
        self,
        lines: Iterable[str],
        policies: Sequence[str | Policy | None],
        images: Sequence[Image] | None = None,
        tokenized: bool = False,
        batch_size: int | None = None,
        first_line: int = 1,
    ) -> list[list[Translation]]:
        features = None if images is None else [*map(self.regions, images)]
        shared, results = (tokenized, batch_size, first_line), []
        for middle in self._first.sweep(lines, policies, self._for(self._first, features), *shared):
            texts = [each.text for each in middle]
            (last,) = self._second.sweep(texts, [self._policy], self._for(self._second, features), *shared)
            results.append([*map(_joined, middle, last)])
        return results

    def stream(
        self, policy: str | Policy | None = None, image: Image = None, tokenized: bool = False, segment: bool = False
    ) -> Any:
        regions = self.regions(image)
        first = self._first.stream(policy, self._for(self._first, regions), tokenized, segment)
        return PivotStream(first, self._second.stream(self._policy, self._for(self._second, regions), tokenized))

    def score(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("A pivot gives no probabilities. Score with each of its models.")

    def _for(self, translator: Translator, features: Any) -> Any:
        """A picture goes to each model that was trained with the same detector."""
        return features if translator.seeing.model.card.detector == self.seeing.model.card.detector else None


class PivotStream:
    """It is used as a `Stream` is."""

    def __init__(self, first: Stream, second: Stream) -> None:
        self._first, self._second, self.separator = first, second, second.separator
        self.read = self._passed = 0
        self.delays: list[int] = []
        self._ended = False

    def push(self, text: str, final: bool = False) -> list[TimedWord]:
        middle = self._first.push(text, final)
        if self._ended:
            self.delays, self._passed = [], 0
        self.read, self._ended = self._first.read, final
        waited, words = max((word.seconds for word in middle), default=0), []
        for word in self._second.push(" ".join(middle), final):
            delay = middle[word.delay - self._passed - 1].delay if word.delay > self._passed else self.read
            words.append(TimedWord(word, delay, waited + word.seconds))
        self._passed += len(middle)
        self.delays = [*self.delays[-KEPT_DELAYS:], *(word.delay for word in words)]
        return words


def _joined(middle: Translation, last: Translation) -> Translation:
    return Translation(last.text, [middle.delays[delay - 1] for delay in last.delays], middle.source_length)
