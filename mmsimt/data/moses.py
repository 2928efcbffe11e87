"""Ordinary text to and from the benchmark's form (lower-cased, normalised, Moses-tokenised), a word at a time."""

import functools
import html
import re
from typing import Any

from mmsimt.data.casing import Casing, capitalize, lower
from mmsimt.data.tokenizer import STAND_INS

_ESCAPES = re.compile(r"&(amp|lt|gt|apos|quot|#124|#91|#93);")
_CLOSING = re.compile(r"[.,;:!?%)\]}…/]+")
_OPENING = re.compile(r"[(\[{¿¡$£#/]")


def unescape(token: str) -> str:
    return _ESCAPES.sub(lambda match: html.unescape(match[0]), token)


@functools.cache
def _moses(language: str) -> tuple[Any, Any]:
    import sacremoses  # slow to import, and plain words never need it

    return sacremoses.MosesPunctNormalizer(language), sacremoses.MosesTokenizer(language)


@functools.lru_cache(maxsize=10_000)
def tokenize_word(word: str, language: str, abbreviation: bool = False) -> tuple[str, ...]:
    """At least one token, so that every word of the user's is a read. An abbreviation keeps its full stop."""
    word = lower(word, language)
    if word.isascii() and word.isalpha():
        return (word,)
    normalizer, tokenizer = _moses(language)
    text = normalizer.normalize(unescape(word))
    # Moses leaves a full stop attached before a word in lower case.
    tokens = (
        tokenizer.tokenize(f"{text} a", escape=True)[:-1] if abbreviation else tokenizer.tokenize(text, escape=True)
    )
    return tuple(tokens) or (word,)


class Detokenizer:
    """Joins one sentence's tokens into words as they come. A word is held until nothing more can attach to it."""

    def __init__(self, language: str, casing: Casing) -> None:
        self._elides = language in ("fr", "it", "ca")  # l' + homme, where other languages have man + 's
        self._language, self._casing = language, casing
        self._held = ""
        self._before = self._newest = ""  # the newest token's case waits for the next one
        self._wants_next = self._in_quotes = self._capitalized = False

    def add(self, token: str) -> list[str]:
        """The words that this token shows to be complete."""
        token = unescape(token)
        opens_quote = token in '"„“' and not self._in_quotes
        closes_quote = token in '"“”' and self._in_quotes
        self._in_quotes ^= opens_quote or closes_quote
        suffix = token.startswith("'") and not self._elides
        attaches = self._wants_next or closes_quote or suffix or _CLOSING.fullmatch(token)
        self._take(token)
        prefix = token.endswith("'") and (self._elides or token == "'")
        self._wants_next = opens_quote or prefix or bool(_OPENING.fullmatch(token))
        return [] if attaches else self._release()

    def flush(self) -> list[str]:
        self._take("")
        return self._release()

    def _take(self, token: str) -> None:
        cased = self._casing.restore(self._newest, self._language, self._before, token)
        if not self._capitalized and (cased[:1].isalnum() or cased in STAND_INS):
            self._capitalized, cased = True, capitalize(cased, self._language)
        self._held += cased
        self._before, self._newest = self._newest, token

    def _release(self) -> list[str]:
        held, self._held = self._held, ""
        return [held] if held else []
