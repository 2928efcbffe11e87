"""Ordinary text to and from the benchmark's form (lower-cased, normalised, Moses-tokenised), a word at a time."""

import functools
import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

SHORTEST_NOUN = 3  # letters, at the end of a compound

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
def tokenize_word(word: str, language: str) -> tuple[str, ...]:
    """At least one token, so that every word of the user's is a read."""
    word = word.lower()
    if word.isascii() and word.isalpha():
        return (word,)
    normalizer, tokenizer = _moses(language)
    return tuple(tokenizer.tokenize(normalizer.normalize(unescape(word)), escape=True)) or (word,)


def learn_casing(lines: Iterable[str], language: str) -> dict[str, str]:
    """Each word's most frequent form away from the start of a sentence, unless `recase` rightly leaves it alone."""
    forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for line in lines:
        for word in re.findall(r"\w+(?:-\w+)*", line)[1:]:
            forms[word.lower()][word] += 1
    usual = {word: counts.most_common(1)[0][0] for word, counts in sorted(forms.items())}
    casing: dict[str, str] = {}
    for word in sorted(usual, key=len):  # a guess looks only at shorter words
        if recase(word, casing, language) != usual[word] or usual[word] != word:
            casing[word] = usual[word]
    return casing


def recase(token: str, casing: dict[str, str], language: str) -> str:
    """An unseen German compound is a noun if its last part is one."""
    if token in casing or language != "de":
        return casing.get(token, token)
    tails = (token[start:] for start in range(1, len(token) - SHORTEST_NOUN + 1))
    last = next((casing[tail] for tail in tails if tail in casing), token)
    return "-".join(part.capitalize() for part in token.split("-")) if last[0].isupper() else token


class Detokenizer:
    """Joins one sentence's tokens into words as they come. A word is held until nothing more can attach to it."""

    def __init__(self, language: str, casing: dict[str, str]) -> None:
        self._elides = language in ("fr", "it", "ca")  # l' + homme, where other languages have man + 's
        self._language, self._casing = language, casing
        self._held = ""
        self._wants_next = self._in_quotes = self._capitalized = False

    def add(self, token: str) -> list[str]:
        """The words that this token shows to be complete."""
        token = self._recase(unescape(token))
        opens_quote = token in '"„“' and not self._in_quotes
        closes_quote = token in '"“”' and self._in_quotes
        self._in_quotes ^= opens_quote or closes_quote
        suffix = token.startswith("'") and not self._elides
        attaches = self._wants_next or closes_quote or suffix or _CLOSING.fullmatch(token)
        complete = [] if attaches else self.flush()
        self._held += token
        prefix = token.endswith("'") and (self._elides or token == "'")
        self._wants_next = opens_quote or prefix or bool(_OPENING.fullmatch(token))
        return complete

    def flush(self) -> list[str]:
        held, self._held = self._held, ""
        return [held] if held else []

    def _recase(self, token: str) -> str:
        token = recase(token, self._casing, self._language)
        if not self._capitalized and token[0].isalnum():
            self._capitalized = True
            return token[0].upper() + token[1:]
        return token
