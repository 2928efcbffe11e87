"""SentencePiece vocabularies in which a piece says whether it ends its word."""

import io
from array import array
from collections.abc import Iterable, Sequence

import numpy as np
import sentencepiece

from mmsimt.data.tokenizer import STAND_INS, Tokenizer
from mmsimt_common.errors import UserError

MASK_WORD = "\U0010fffd"  # stands for a hidden source word; it is in no vocabulary, so it reads as unknown
ROOM_FOR_STAND_INS = 500  # pieces; a smaller vocabulary has none

_TAG = "\U0010fff8"  # with a language's code, the piece that starts a target in that language
_WORD_END = "▁"
_LITERAL_WORD_END = "\U0010fffc"  # a user's own "▁" travels as this private-use character
_REMEMBERED_WORDS = 1_000_000
_REMEMBERED_LENGTH = 32


class _EncodedWords(dict[str, bytes]):
    """Each word's ids, packed. Words repeat, so this is faster than encoding whole lines."""

    def __init__(self, processor: sentencepiece.SentencePieceProcessor, type_code: str) -> None:
        self.processor, self.type_code = processor, type_code

    def __missing__(self, word: str) -> bytes:
        ids = array(self.type_code, self.processor.encode(word.replace(_WORD_END, _LITERAL_WORD_END))).tobytes()
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        if len(word) <= _REMEMBERED_LENGTH:
            self[word] = ids
        return ids


class Subwords(Tokenizer):
    pad, unknown, end = 0, 1, 2

    def __init__(self, proto: bytes) -> None:
        if not proto:  # SentencePiece would take this for no model at all
            raise ValueError("the file is empty")
        self.stored = proto
        processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
        pieces: list[str] = processor.id_to_piece(list(range(processor.vocab_size())))
        self.ends_word = np.array([piece.endswith(_WORD_END) for piece in pieces])
        self.starts_word = np.zeros_like(self.ends_word)
        self.texts = [piece.removesuffix(_WORD_END).replace(_LITERAL_WORD_END, _WORD_END) for piece in pieces]
        for special in self.special:
            self.texts[special] = ""
        self.tags = {piece[1:]: id_ for id_, piece in enumerate(pieces) if piece.startswith(_TAG)}
        self._words = _EncodedWords(processor, self.dtype.char)

    @classmethod
    def train(cls, lines: Iterable[str], size: int, tags: Sequence[str] = (), tokenized: bool = False) -> "Subwords":
        """`size` is an upper bound: a small corpus gives fewer pieces. Each language of `tags` gets a piece."""
        proto = io.BytesIO()
        endings = [_WORD_END] if tokenized else [_WORD_END, ""]  # in raw text, punctuation may follow a stand-in
        stand_ins = [word + ending for ending in endings for word in STAND_INS if size >= ROOM_FOR_STAND_INS]
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(line.replace(_WORD_END, _LITERAL_WORD_END) for line in lines),
                model_writer=proto,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                normalization_rule_name="identity",
                treat_whitespace_as_suffix=True,
                control_symbols=[_TAG + language for language in tags],
                user_defined_symbols=stand_ins,
                pad_id=cls.pad,
                unk_id=cls.unknown,
                eos_id=cls.end,
                bos_id=-1,
                # The trainer deletes these names from its input, so they must not be text such as "<unk>".
                pad_piece="\U0010fff9",
                unk_piece="\U0010fffa",
                eos_piece="\U0010fffb",
                minloglevel=2,
            )
        except RuntimeError as error:
            reason = str(error).rpartition("] ")[2]
            raise UserError(f"data.vocabulary: cannot learn {size} pieces from the training text. {reason}") from None
        return cls(proto.getvalue())

    def pack(self, words: Iterable[str]) -> bytes:
        return b"".join(map(self._words.__getitem__, words))

    def encode(self, words: Iterable[str]) -> list[int]:
        return array(self.dtype.char, self.pack(words)).tolist()
