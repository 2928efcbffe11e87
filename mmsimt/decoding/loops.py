"""Keeps an output from repeating itself more often than its source does."""

from mmsimt.backends import Prediction
from mmsimt.data.tokenizer import Tokenizer
from mmsimt.decoding.hypothesis import Hypothesis

LONGEST_PHRASE = 16  # pieces
MOST_COPIES = 2  # in a row
DETOURS = 8  # of the best pieces, among which a way out is sought
MOST_DIGITS = 12  # equal ones in a row, as in a large round number


class LoopGuard:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._texts, self._stops, self._end = tokenizer.texts, set(tokenizer.stops), tokenizer.end
        self._word_end = tokenizer.word_end

    def check(self, hypothesis: Hypothesis, piece: int, prediction: Prediction, row: int) -> tuple[bool, int]:
        """Whether to write, and what, so that the output neither loops nor is padded after its full stop.

        A loop is left by the next best piece. Once the source is read, a second loop ends the sentence.
        """
        after_stop = bool(hypothesis.pieces) and hypothesis.pieces[-1] in self._stops
        if after_stop and not hypothesis.has_read_all and prediction.wants_to_end[row]:
            return False, piece
        if not self.would_loop(hypothesis, hypothesis.pieces, piece):
            return True, piece
        if not after_stop and not hypothesis.diverted:
            hypothesis.diverted = hypothesis.has_read_all
            _, others = prediction[row : row + 1].top(DETOURS)
            for other in others[0].tolist():
                if not self.would_loop(hypothesis, hypothesis.pieces, other):
                    return True, other
        return hypothesis.has_read_all, self._end

    def would_loop(self, hypothesis: Hypothesis, written: list[int], piece: int) -> bool:
        if piece not in written[-LONGEST_PHRASE:] or piece == self._word_end:
            return False
        allowed = MOST_COPIES
        if self._texts[piece].isdigit():
            allowed = MOST_DIGITS
        elif piece == written[-1] and piece in self._stops:
            allowed = 1
        copies = _copies_before(written, piece)
        return copies >= allowed and copies >= _most_copies(hypothesis.read_pieces)


def _copies_before(pieces: list[int], piece: int) -> int:
    """The most copies in a row, at the end of `pieces`, of a phrase that `piece` would begin once more."""
    lengths = range(1, min(LONGEST_PHRASE, len(pieces)) + 1)
    return max((_copies(pieces, length) for length in lengths if pieces[-length] == piece), default=0)


def _most_copies(pieces: list[int]) -> int:
    """The most copies in a row of any phrase, one that has only begun included."""
    most = 1
    for length in range(1, LONGEST_PHRASE + 1):
        run = 0
        for earlier, later in zip(pieces, pieces[length:], strict=False):
            run = run + 1 if earlier == later else 0
            if run >= length:
                most = max(most, 1 + -(-run // length))
    return most


def _copies(pieces: list[int], length: int) -> int:
    count = 1
    while pieces[-(count + 1) * length : -count * length] == pieces[-length:]:
        count += 1
    return count
