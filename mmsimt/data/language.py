"""What a model knows about the text of one language, beside its weights."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from mmsimt.config.options import Options
from mmsimt.data.casing import Casing, lower

KNOWN_FROM = 3  # occurrences in the training text
MAX_KNOWN = 100_000

_LETTERS = re.compile(r"[^\W\d_]+")


class Language(Options):
    characters: bool = False  # it has no spaces, so a character stands in for a word
    known: tuple[str, ...] = ()  # of a source language: the words that training saw often enough to learn
    casing: Casing = Casing()  # of a target language
    pieces: tuple[int, ...] | None = None  # of a target language with a tag: those that may be written

    @cached_property
    def known_set(self) -> frozenset[str]:
        return frozenset(self.known)

    @cached_property
    def piece_set(self) -> frozenset[int]:
        return frozenset(self.pieces or ())


def plain_words(text: str, language: str, characters: bool) -> list[str]:
    """In lower case, without digits and punctuation."""
    words = _LETTERS.findall(lower(text, language))
    return list("".join(words)) if characters else words


def known_words(lines: Iterable[str], language: str, characters: bool) -> set[str]:
    counts = Counter(word for line in lines for word in plain_words(line, language, characters))
    return {word for word, count in counts.most_common(MAX_KNOWN) if count >= KNOWN_FROM}
