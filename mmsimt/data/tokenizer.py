"""What the rest of the package asks of a tokeniser."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

# Words of one piece each, which take the place of numbers and names that must come through unchanged.
NUMBER_STAND_INS = tuple(chr(0x10FF00 + place) for place in range(4))
NAME_STAND_INS = tuple(chr(0x10FF10 + place) for place in range(4))
STAND_INS = NUMBER_STAND_INS + NAME_STAND_INS
STOPS = (".", "!", "?", "。", "！", "？")


class Tokenizer(ABC):
    """Words to ids, and ids to finished words. A subclass sets the attributes below, and encodes.

    It may mark the first piece of each word or the last. With the first, a word is known to be finished only once
    the next has begun.
    """

    pad: int
    unknown: int
    end: int
    texts: list[str]  # of each piece, without its mark; empty for the three above
    starts_word: np.ndarray  # a boolean for each piece
    ends_word: np.ndarray
    tags: dict[str, int]  # for a language that has one, the piece that starts a translation into it
    stored: bytes  # what a model's folder keeps of it
    word_end: int | None = None  # a piece that does nothing but end a word, if it has one

    def __len__(self) -> int:
        return len(self.texts)

    @abstractmethod
    def encode(self, words: Iterable[str]) -> list[int]:
        """Every word gives at least one piece, and the same pieces wherever it stands."""

    @cached_property
    def dtype(self) -> np.dtype:
        """Of an id in an encoded corpus."""
        return np.dtype(np.uint16 if len(self) <= 1 << 16 else np.uint32)

    @cached_property
    def special(self) -> list[int]:
        """The pieces that are not text. The end is the last."""
        return [*dict.fromkeys(piece for piece in (self.pad, self.unknown) if piece != self.end), self.end]

    @cached_property
    def stops(self) -> list[int]:
        """The end, and the punctuation that closes a sentence."""
        return [self.end, *(piece for piece, text in enumerate(self.texts) if text in STOPS)]

    @cached_property
    def stand_ins(self) -> list[int]:
        return [piece for piece, text in enumerate(self.texts) if text in STAND_INS]

    def start(self, language: str) -> int:
        """The piece before the first of a translation."""
        return self.tags.get(language, self.end)

    def pack(self, words: Iterable[str]) -> bytes:
        return np.array(self.encode(words), self.dtype).tobytes()

    def spell(self, pieces: Sequence[int]) -> str:
        """The text of one word's pieces."""
        return "".join([self.texts[piece] for piece in pieces])

    def decode(self, pieces: Sequence[int]) -> str:
        joiner = WordJoiner(self)
        return " ".join([*(word for piece in pieces for word in joiner.add(piece)), *joiner.flush()])

    def last_pieces(self, pieces: np.ndarray) -> np.ndarray:
        """For whole sentences, each with its end and padding: whether a piece is the last of its word."""
        following = np.roll(pieces, -1, axis=-1)
        is_text = (pieces != self.pad) & (pieces != self.end)
        return is_text & (self.ends_word[pieces] | self.starts_word[following] | (following == self.end))

    def respell(self, piece: int, allowed: Collection[int]) -> list[int]:
        """The same text in the longest of the `allowed` pieces. A character that none of them has is unknown."""
        text, spelled, start = self.texts[piece], [], 0
        while start < len(text):
            length, found = 1, self.unknown
            for stop in range(start + 1, len(text) + 1):
                marks = bool(self.starts_word[piece] and not start), bool(self.ends_word[piece] and stop == len(text))
                if (own := self._by_spelling.get((text[start:stop], *marks), -1)) in allowed:
                    length, found = stop - start, own
            spelled.append(found)
            start += length
        return spelled

    @cached_property
    def _by_spelling(self) -> dict[tuple[str, bool, bool], int]:
        spellings = zip(self.texts, self.starts_word.tolist(), self.ends_word.tolist(), strict=True)
        return {spelling: piece for piece, spelling in enumerate(spellings)}


class Vocabularies(NamedTuple):
    source: Tokenizer
    target: Tokenizer


class WordJoiner:
    """Takes a translation's pieces one at a time, and gives each word as soon as it is known to be finished."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._pieces: list[int] = []

    def add(self, piece: int) -> list[str]:
        finished = self.flush() if self._tokenizer.starts_word[piece] else []
        self._pieces.append(piece)
        return finished + self.flush() if self._tokenizer.ends_word[piece] else finished

    def flush(self) -> list[str]:
        pieces, self._pieces = self._pieces, []
        return self._tokenizer.spell(pieces).split()
