"""What a picture did to a translation."""

import difflib
from collections.abc import Sequence
from typing import Literal

Effect = Literal["", "changed", "earlier"]


def picture_effects(
    words: Sequence[str], delays: Sequence[float], plain_words: Sequence[str], plain_delays: Sequence[float]
) -> list[Effect]:
    """For each word, how it differs from the translation under the same policy without the picture."""
    effects: list[Effect] = ["changed"] * len(words)
    for own, plain, size in difflib.SequenceMatcher(None, words, plain_words, autojunk=False).get_matching_blocks():
        for step in range(size):
            effects[own + step] = "earlier" if delays[own + step] < plain_delays[plain + step] else ""
    return effects
