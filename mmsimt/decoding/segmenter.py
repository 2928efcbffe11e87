"""Cuts an endless run of words into sentences, holding a word back only while a boundary before it is in doubt."""

import re

import torch

from mmsimt.data.moses import unescape
from mmsimt.data.tokenizer import Tokenizer
from mmsimt.decoding.boundaries import ends_sentence
from mmsimt.models.heads import REACH
from mmsimt.models.model import Model
from mmsimt_common.errors import UserError

DOUBT = (0.05, 0.95)  # between these probabilities of a boundary, a word waits for the next
MAX_CHARACTERS = 400  # a sentence is cut here at the latest, which bounds the time and memory of a word
FULL_STOP = "."

_CORE = re.compile(r"\w(.*\w)?")


def as_spoken(words: list[str]) -> list[str]:
    """The words as a speech recogniser gives them: in lower case, with no punctuation around them."""
    spoken = []
    for word in map(str.lower, words):
        plain = unescape(word)
        if core := _CORE.search(plain):
            spoken.append(core[0] if plain == word else word)  # a token such as &apos;s stays whole
    return spoken


def outer_pieces(vocabulary: Tokenizer, word: str) -> tuple[int, int]:
    """What the tagger sees of a word."""
    pieces = vocabulary.encode((word,))
    return pieces[0], pieces[-1]


def require_segmenter(model: Model) -> None:
    if "segmenter" not in model.network.heads:
        raise UserError("This model cannot segment: train a system with training.objective: segmenter on it")


class Segmenter:
    """`add` and `finish` return the words that can go to the translator, each with whether it ends its sentence.

    A sentence that has no closing punctuation gets a full stop, since the translator was trained to expect one.
    """

    def __init__(self, model: Model) -> None:
        require_segmenter(model)
        self._model = model
        self._held: list[list[str]] = []  # each word in doubt, with the loose punctuation that followed it
        self._held_pieces: list[tuple[int, int]] = []
        self._hidden: torch.Tensor | None = None  # the tagger's state, from the start of the sentence
        self._characters = 0  # passed on in this sentence

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def __copy__(self) -> "Segmenter":
        twin = Segmenter(self._model)
        twin._held, twin._held_pieces = [*map(list, self._held)], [*self._held_pieces]
        twin._hidden, twin._characters = self._hidden, self._characters
        return twin

    def add(self, word: str, final: bool = False) -> list[tuple[str, bool]]:
        if ends_sentence(word, self._model.direction.source):
            return self.finish(word)
        if spoken := as_spoken([word]):
            self._held.append([word])
            self._held_pieces.append(outer_pieces(self._model.vocabularies.source, spoken[0]))
            return self._decide(self._tag(self._held_pieces[-1:]))
        if self._characters + sum(len(held) + 1 for group in self._held for held in group) > MAX_CHARACTERS:
            return self.finish(word)
        if self._held:
            self._held[-1].append(word)
            return []
        return self._pass_on([word])

    def finish(self, last: str | None = None) -> list[tuple[str, bool]]:
        """Ends the sentence here."""
        passed = self._pass_on([word for group in self._held for word in group])
        if last or self._characters:
            passed.append((last or FULL_STOP, True))
        self._held, self._held_pieces, self._hidden, self._characters = [], [], None, 0
        return passed

    def _decide(self, began: list[float]) -> list[tuple[str, bool]]:
        passed = []
        while self._held:
            age = len(self._held) - 1
            low, high = DOUBT if age < REACH - 1 else (0.5, 0.5)
            too_long = self._characters + len(self._held[0][0]) > MAX_CHARACTERS
            if self._characters and (too_long or began[age] > high):
                passed.append((FULL_STOP, True))
                self._hidden, self._characters = None, 0
                began = self._tag(self._held_pieces)
            elif self._characters and began[age] > low:
                break
            passed += self._pass_on(self._held.pop(0))
            del self._held_pieces[0]
        return passed

    def _pass_on(self, words: list[str]) -> list[tuple[str, bool]]:
        self._characters += sum(len(word) + 1 for word in words)
        return [(word, False) for word in words]

    @torch.inference_mode()
    def _tag(self, words: list[tuple[int, int]]) -> list[float]:
        network = self._model.network
        embedded = network.embed_source(torch.tensor([words], device=network.device))
        logits, self._hidden = network.heads["segmenter"](embedded, self._hidden)
        return logits[0, -1].sigmoid().tolist()
