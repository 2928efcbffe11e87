"""Which words of two languages translate each other, judged by how often they share a sentence pair."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

LEAST_DICE = 0.1

Sentence = Sequence[str]


class Lexicon:
    def __init__(self, pairs: Sequence[tuple[Sentence, Sentence]]) -> None:
        self._targets = [set(target) for _, target in pairs]
        self._target_counts = Counter(word for target in self._targets for word in target)
        self._places: dict[str, list[int]] = {}
        for place, (source, _) in enumerate(pairs):
            for word in set(source):
                self._places.setdefault(word, []).append(place)
        self._shared = cache(self._count_shared)

    def align(self, source: Sentence, target: Sentence, word: str) -> int | None:
        """The place in `target` of `word`'s translation, if each is the other's best match and occurs once."""
        best = max(target, key=lambda other: self._dice(word, other))
        mutual = max(source, key=lambda other: self._dice(other, best)) == word
        single = source.count(word) == 1 and target.count(best) == 1
        return target.index(best) if mutual and single and self._dice(word, best) >= LEAST_DICE else None

    def _dice(self, source: str, target: str) -> float:
        return (
            2 * self._shared(source)[target] / max(1, len(self._places.get(source, ())) + self._target_counts[target])
        )

    def _count_shared(self, source: str) -> Counter[str]:
        return Counter(word for place in self._places.get(source, ()) for word in self._targets[place])
