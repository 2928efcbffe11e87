"""Finds the ends of sentences from their punctuation, a word at a time. Every interface decides them here."""

import functools
import re
from dataclasses import dataclass
from enum import Enum, auto

from mmsimt.data.moses import unescape

TITLES = {"mr", "mrs", "ms", "dr", "prof", "rev", "capt", "sgt", "lt", "col", "gov", "sen", "vs", "mme", "mlle", "hr"}
ABBREVIATIONS = {"st", "mt", "jr", "sr", "etc", "inc", "ltd", "co", "approx", "ave", "ft", "dept", "fig", "vol", "lbs"}
# After an abbreviation, a capital may begin a name. These words do not.
OPENERS = {
    "en": "a an the one two three four five some several many this that these those there he she it they we i you "
    "his her their its in on at then but and people someone",
    "de": "ein eine einer der die das zwei drei er sie es wir ich im in auf dann aber und",
    "fr": "un une le la les des deux trois il elle ils elles nous je ce cette dans sur puis mais et",
}
NO_ORDINAL_STOP = ("en", "fr")  # elsewhere, "3." may be "third"

_LAST_WORD = re.compile(r"(.*?)([.!?…।؟]+)([\"”“’'»)\]]*)")
_INITIALS = re.compile(r"([^\W\d]{1,2}\.)*[^\W\d]")
_OPENING = "\"“„‘'«([¿¡"
_QUOTES = '"“”„«»「」『』'


class _Ends(Enum):
    NO = auto()
    YES = auto()
    BEFORE_A_CAPITAL = auto()
    BEFORE_AN_OPENER = auto()


def ends_sentence(word: str, language: str) -> bool:
    """The likelier answer, for a caller that cannot wait for the next word."""
    return _judge(word, language) in (_Ends.YES, _Ends.BEFORE_A_CAPITAL)


def is_abbreviation(word: str, language: str) -> bool:
    stem = word.lstrip(_OPENING).removesuffix(".")
    listed = stem.lower() in TITLES | ABBREVIATIONS or bool(_INITIALS.fullmatch(stem))
    return word.endswith(".") and (listed or stem in _moses_abbreviations(language))


@dataclass
class Boundaries:
    """`add` and `finish` return the words that can go to the translator, each with whether it ends its sentence.

    A word such as "U.S." is held until the next one shows which it does.
    """

    language: str
    characters: bool = False
    _held: tuple[str, _Ends] | None = None
    _in_quotes: bool = False

    def add(self, word: str, final: bool = False) -> list[tuple[str, bool]]:
        passed = []
        if self._held:
            held, ends = self._held
            first = word.lstrip(_OPENING)
            opens = ends is _Ends.BEFORE_A_CAPITAL or first.lower() in OPENERS.get(self.language, "").split()
            passed.append((held, first[:1].isupper() and opens))
            self._in_quotes &= not passed[0][1]
        ends = _Ends.YES if final else self._decide(word)
        self._held = None if ends in (_Ends.YES, _Ends.NO) else (word, ends)
        self._in_quotes &= ends is not _Ends.YES
        return passed if self._held else [*passed, (word, ends is _Ends.YES)]

    @property
    def holding(self) -> bool:
        return self._held is not None

    def __copy__(self) -> "Boundaries":
        return Boundaries(self.language, self.characters, self._held, self._in_quotes)  # the default is much slower

    def finish(self) -> list[tuple[str, bool]]:
        held, self._held, self._in_quotes = self._held, None, False
        return [(held[0], True)] if held else []

    def _decide(self, word: str) -> _Ends:
        if word.isalnum():
            return _Ends.NO
        self._in_quotes ^= sum(map(unescape(word).count, _QUOTES)) % 2 == 1
        if self.characters:
            return _Ends.YES if word in "。！？" and not self._in_quotes else _Ends.NO
        ends = _judge(word, self.language)
        return _Ends.BEFORE_A_CAPITAL if ends is _Ends.YES and self._in_quotes else ends


def _judge(word: str, language: str) -> _Ends:
    if not (match := _LAST_WORD.fullmatch(word)):
        return _Ends.NO
    stem, stop, closers = match.groups()
    if closers or stop in ("…", "..", "..."):
        return _Ends.BEFORE_A_CAPITAL
    if stop != "." or not stem:
        return _Ends.YES
    if stem[-1].isdigit():
        return _Ends.BEFORE_A_CAPITAL if language in NO_ORDINAL_STOP else _Ends.BEFORE_AN_OPENER
    if stem.lstrip(_OPENING).lower() in TITLES:
        return _Ends.NO
    return _Ends.BEFORE_AN_OPENER if is_abbreviation(word, language) else _Ends.YES


@functools.cache
def _moses_abbreviations(language: str) -> set[str]:
    from sacremoses.corpus import NonbreakingPrefixes  # slow to import

    return {entry.split()[0] for entry in NonbreakingPrefixes().words(language) if entry}
