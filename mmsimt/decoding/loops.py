"""Finds an output that has begun to repeat itself. It may repeat as often as its source does."""

LONGEST_PHRASE = 16  # pieces
MOST_COPIES = 2  # in a row
DETOURS = 8  # of the best pieces, among which a way out is sought
MOST_DIGITS = 12  # equal ones in a row, as in a large round number


def copies_before(pieces: list[int], piece: int) -> int:
    """The most copies in a row, at the end of `pieces`, of a phrase that `piece` would begin once more."""
    lengths = range(1, min(LONGEST_PHRASE, len(pieces)) + 1)
    return max((_copies(pieces, length) for length in lengths if pieces[-length] == piece), default=0)


def most_copies(pieces: list[int]) -> int:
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
