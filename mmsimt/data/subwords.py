"""SentencePiece vocabularies in which a piece says whether it ends its word."""

import io
from array import array
from collections.abc import Iterable, Sequence

import numpy as np
import sentencepiece

from mmsimt_features.errors import UserError

PAD, UNKNOWN, END = 0, 1, 2  # END also starts a target whose language has no tag
MASK_WORD = "\U0010fffd"  # stands for a hidden source word; it is in no vocabulary, so it reads as UNKNOWN

# Words of one piece each, which take the place of numbers and names that must come through unchanged.
NUMBER_STAND_INS = tuple(chr(0x10FF00 + place) for place in range(4))
NAME_STAND_INS = tuple(chr(0x10FF10 + place) for place in range(4))
STAND_INS = NUMBER_STAND_INS + NAME_STAND_INS
ROOM_FOR_STAND_INS = 500  # pieces; a smaller vocabulary has none
STOPS = (".", "!", "?", "。", "！", "？")

_TAG = "\U0010fff8"  # with a language's code, the piece that starts a target in that language
_WORD_END = "▁"
_LITERAL_WORD_END = "\U0010fffc"  # a user's own "▁" travels as this private-use character
_REMEMBERED_WORDS = 1_000_000
_REMEMBERED_LENGTH = 32


class _EncodedWords(dict[str, bytes]):
    """Each word's ids as packed uint16. Words repeat, so this is faster than encoding whole lines."""

    def __init__(self, processor: sentencepiece.SentencePieceProcessor) -> None:
        self.processor = processor

    def __missing__(self, word: str) -> bytes:
        ids = array("H", self.processor.encode(word.replace(_WORD_END, _LITERAL_WORD_END))).tobytes()
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        if len(word) <= _REMEMBERED_LENGTH:
            self[word] = ids
        return ids


class Vocabulary:
    def __init__(self, proto: bytes) -> None:
        if not proto:  # SentencePiece would take this for no model at all
            raise ValueError("the file is empty")
        self.proto = proto
        processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
        pieces: list[str] = processor.id_to_piece(list(range(processor.vocab_size())))
        self.ends_word = np.array([piece.endswith(_WORD_END) for piece in pieces])
        self.texts = [piece.removesuffix(_WORD_END).replace(_LITERAL_WORD_END, _WORD_END) for piece in pieces]
        self.texts[: END + 1] = [""] * (END + 1)
        self.tags = {piece[1:]: id_ for id_, piece in enumerate(pieces) if piece.startswith(_TAG)}
        self.stand_ins = [id_ for id_, text in enumerate(self.texts) if text in STAND_INS]
        self.stops = [END, *(id_ for id_, text in enumerate(self.texts) if text in STOPS)]
        self._words = _EncodedWords(processor)

    def __len__(self) -> int:
        return len(self.texts)

    @classmethod
    def train(cls, lines: Iterable[str], size: int, tags: Sequence[str] = (), tokenized: bool = False) -> "Vocabulary":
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
                pad_id=PAD,
                unk_id=UNKNOWN,
                eos_id=END,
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
        """Every word gives at least one piece, and its last piece ends a word."""
        return array("H", self.pack(words)).tolist()

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join("".join(self.texts[id_] + " " * int(self.ends_word[id_]) for id_ in ids).split())
