"""A pretrained model's tokeniser, as the engine wants it."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mmsimt.data.tokenizer import Tokenizer
from mmsimt.models.hub.runners import Runner

WORD_STARTS = ("▁", "Ġ", "Ċ", "ĉ", " ", "\n", "<0x0A>")  # SentencePiece's, and a space, line break or tab as a byte
REMEMBERED_WORDS = 200_000


class HubSource(Tokenizer):
    """Its end and its padding are ids that the model does not have: the runner adds what its family needs."""

    def __init__(self, tokenizer: Any, runner: Runner, identity: str) -> None:
        self.runner, self._tokenizer = runner, tokenizer
        self.stored, self.tags = identity.encode(), {}
        self._size = size = runner.model.get_output_embeddings().out_features
        self._markup = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        self._space = "" if runner.model.config.is_encoder_decoder else " "
        self._encode_word = functools.lru_cache(REMEMBERED_WORDS)(self._pieces)
        names = [name or "" for name in tokenizer.convert_ids_to_tokens(list(range(min(size, len(tokenizer)))))]
        names += [""] * (size + 2 - len(names))
        self.pad, self.end = size, size + 1
        self.unknown = self.pad if tokenizer.unk_token_id is None else tokenizer.unk_token_id
        self.starts_word = np.array([name.startswith(WORD_STARTS) for name in names])
        self.ends_word = np.zeros_like(self.starts_word)
        self.texts = [name.lstrip("▁Ġ ") for name in names]
        for special in tokenizer.all_special_ids:
            self.texts[min(special, size)] = ""

    def encode(self, words: Iterable[str]) -> list[int]:
        return [piece for word in words for piece in self._encode_word(self._space + word)]

    def spell(self, pieces: Sequence[int]) -> str:
        own = [piece for piece in pieces if piece < self._size]
        text = self._tokenizer.decode(own, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return text.replace("\ufffd", "")  # half a character

    def _pieces(self, text: str) -> list[int]:
        """A word such as `</s>` stays text, and one that the tokeniser drops is unknown."""
        pieces = self._call(text)
        if self._markup.intersection(pieces):
            pieces = [piece for character in text for piece in self._call(character)]
        return pieces or (self._call(" ?") if self.unknown == self.pad else [self.unknown])

    def _call(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids


class HubTarget(HubSource):
    """Adds a piece that ends a word, which the backend predicts when the model's next piece would begin one.

    So a word is released before the next is chosen, and the next may wait for more source.
    """

    word_end: int

    def __init__(self, tokenizer: Any, runner: Runner, identity: str) -> None:
        super().__init__(tokenizer, runner, identity)
        self.begins_word = self.starts_word[: self._size]  # in the model's own ids
        self.word_end = len(self.texts)
        self.texts.append("")
        self.unknown = self.pad  # the model may write its own unknown piece, which gives no text
        self.ends_word = np.arange(len(self.texts)) == self.word_end
        self.starts_word = np.zeros_like(self.ends_word)

    def encode(self, words: Iterable[str]) -> list[int]:
        """Of a whole translation: a chat model writes no space before its first word."""
        pieces = []
        for place, word in enumerate(words):
            pieces += [*self._encode_word(self._space * bool(place) + word), self.word_end]
        return pieces

    def _call(self, text: str) -> list[int]:
        if self._tokenizer.__class__.__name__ != "MarianTokenizer":
            return super()._call(text)
        return self._tokenizer(text_target=text, add_special_tokens=False, split_special_tokens=True).input_ids
