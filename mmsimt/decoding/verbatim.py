"""Carries numbers and unknown names past the network, which would garble them.

The network reads a stand-in that it copies well, and the original takes the stand-in's place in the output.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mmsimt.data.language import plain_words
from mmsimt.data.moses import tokenize_word, unescape
from mmsimt.data.tokenizer import NAME_STAND_INS, NUMBER_STAND_INS, STAND_INS
from mmsimt.decoding.boundaries import is_abbreviation
from mmsimt.models.model import Model
from mmsimt_common.errors import UserError

NUMERALS = ("20", "30", "50", "12")  # for a tokenised model that has not learned the stand-ins
CAPITALISES_NOUNS = ("de", "lb")  # where a capital does not mark a name

_WORD = re.compile(r"([(\[\"'“„‘«¿¡]*)(.*?)((?:['’]s)?[.,;:!?…)\]\"'”“’»]*)", re.DOTALL)
_NUMBER_AND_WORDS = re.compile(r"(\d[\d.,]*)-([^\W\d][\w-]*)")  # 25-year-old
_STAND_IN = re.compile(f"[{''.join(STAND_INS)}]")
_DIGITS = re.compile(r"\d+(?:[.,]\d+)*")
_PLAIN = "qqq"  # goes through Moses in a stand-in's place


class Kept(NamedTuple):
    stand_in: str
    original: str
    arrival: int


class Verbatim:
    """The numbers and names of one source sentence."""

    def __init__(self, model: Model, raw: bool) -> None:
        self.model, self.raw = model, raw
        self.kept: list[Kept] = []
        self._words = 0
        self._after_name = False
        self.pattern = _STAND_IN if model.card.stand_ins else _DIGITS

    def tokens(self, word: str, abbreviation: bool, arrival: int) -> list[str]:
        """What the network reads for a word of the user's."""
        self._words += 1
        after_name, self._after_name = self._after_name, False
        if word.isalpha() and word.islower():
            return self._tokenize(word)
        before, core, after = _WORD.fullmatch(word).groups()  # type: ignore[union-attr]
        if compound := _NUMBER_AND_WORDS.fullmatch(core):
            core, after = compound[1], f" {compound[2]}{after}"
        # "Stone" is a name after "Prof.", and so are "No." and the "B" of "letter B".
        sure = after_name or (len(core) == 1 and core != "I" and self._words > 1) or (abbreviation and core == "No")
        choices = self._stand_ins(core, sure)
        self._after_name = (choices == NAME_STAND_INS and not after) or (abbreviation and core[:1].isupper())
        if not choices:
            return self._tokenize(word, abbreviation)
        if abbreviation and after == ".":
            core, after = core + ".", ""
        stand_in = choices[sum(each.stand_in in choices for each in self.kept) % len(choices)]
        self.kept.append(Kept(stand_in, core, arrival))
        tokens = [token for part in (before + _PLAIN + after).split() for token in self._tokenize(part)]
        return [token.replace(_PLAIN, stand_in, 1) for token in tokens]

    def target_tokens(self, words: list[str]) -> list[str]:
        """What the network would write for these words of a translation: each original is its stand-in, once."""
        language, unused = self.model.direction.target, list(self.kept)
        tokens: list[str] = []
        for place, word in enumerate(words, 1):
            kept = next((each for each in unused if _alone(each.original).search(word)), None)
            if kept:
                unused.remove(kept)
                word = _alone(kept.original).sub(_PLAIN, word, count=1)
            abbreviation = place < len(words) and is_abbreviation(word, language)
            own = tokenize_word(word, language, abbreviation) if self.raw else [word]
            tokens += [token.replace(_PLAIN, kept.stand_in, 1) for token in own] if kept else own
        return tokens

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block fails, its words have not been seen."""
        kept, words, after_name = len(self.kept), self._words, self._after_name
        try:
            yield
        except UserError:
            del self.kept[kept:]
            self._words, self._after_name = words, after_name
            raise

    def _tokenize(self, word: str, abbreviation: bool = False) -> list[str]:
        return list(tokenize_word(word, self.model.direction.source, abbreviation)) if self.raw else [word]

    def _stand_ins(self, core: str, sure: bool) -> tuple[str, ...]:
        model = self.model
        if any(map(str.isdigit, unescape(core))):
            return NUMBER_STAND_INS if model.card.stand_ins else NUMERALS if self.raw else ()
        language = model.direction.source
        if model.card.stand_ins and core[:1].isupper() and language not in CAPITALISES_NOUNS:
            known = model.source_language.known_set
            return (
                () if not sure and all(word in known for word in plain_words(core, language, False)) else NAME_STAND_INS
            )
        return ()


def _alone(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(text)}(?!\w)")


class Restorer:
    """Puts the originals into one translation, each once."""

    def __init__(self, verbatim: Verbatim) -> None:
        self._verbatim = verbatim
        self._used: set[int] = set()

    def restore(self, word: str, read: int) -> str:
        """`read` counts the user's words that had been read when this one was written."""
        if word.isalpha():
            return word
        return self._verbatim.pattern.sub(lambda match: self._original(match[0], read), word)

    def take_missing(self) -> list[str]:
        """Those that the network left out."""
        missing = [each.original for place, each in enumerate(self._verbatim.kept) if place not in self._used]
        self._used.update(range(len(self._verbatim.kept)))
        return missing

    def _original(self, written: str, read: int) -> str:
        kept = self._verbatim.kept
        waiting = [place for place, each in enumerate(kept) if place not in self._used and each.arrival <= read]
        exact = [place for place in waiting if kept[place].stand_in == written]
        if not waiting:
            return "" if written in (*STAND_INS, *(each.stand_in for each in kept)) else written
        place = (exact or waiting)[0]
        self._used.add(place)
        return kept[place].original
