"""Says so when much of the input is unknown to the model, whose output would be fluent all the same."""

import functools
import logging
import math

from mmsimt.config.folders import shipped_models
from mmsimt.data.language import plain_words
from mmsimt.models.model import Model

log = logging.getLogger(__name__)

SHARE = 0.2  # of all the words so far
SHARE_OF_A_LINE = 0.6
LEAST_WORDS = 3  # unknown ones, unless the model knows none of the line
MOST_PIECES = 2  # of a known word, for a model that has no list of them


class Familiarity:
    """Gives its notice once."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._words = self._unknown = 0
        self._noticed = False
        self._is_strange = functools.lru_cache(10_000)(self._spelled_strangely)

    def check(self, lines: list[str]) -> None:
        if self._noticed:
            return
        strange: list[str] = []  # the unknown words of a line that is mostly unknown
        examples: list[str] = []
        for line in lines:
            words, unknown = self.look_up(line)
            self._words += len(words)
            self._unknown += len(unknown)
            if unknown == words or len(unknown) >= max(LEAST_WORDS, SHARE_OF_A_LINE * len(words)):
                strange = strange or unknown
            examples = max(examples, unknown, key=len)
        if strange or (examples and self._unknown >= max(LEAST_WORDS, SHARE * self._words)):
            self._noticed = True
            log.warning(
                "Much of this input is unknown to the model, such as %s. Its translation may be fluent but invented.%s",
                ", ".join(repr(word[:30]) for word in (strange or examples)[:4]),
                self._advice(),
            )

    def _advice(self) -> str:
        general = f"t5-small-{self._model.direction.pair}"
        is_other = general in shipped_models() and not self._model.card.pretrained
        return f" For ordinary text, try the model {general}." if is_other else ""

    def look_up(self, line: str) -> tuple[list[str], list[str]]:
        """The line's words, and those of them that are unknown."""
        language = self._model.source_language
        words = plain_words(line, self._model.direction.source, language.characters)
        if language.known:
            return words, [word for word in words if word not in language.known_set]
        return words, list(filter(self._is_strange, words))

    def _spelled_strangely(self, word: str) -> bool:
        tokenizer = self._model.vocabularies.source
        pieces = tokenizer.encode([word])
        most = math.inf if self._model.card.pretrained else MOST_PIECES  # that one can spell what it has not seen
        return tokenizer.unknown in pieces or len(pieces) > most
