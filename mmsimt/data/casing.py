"""Gives lower-cased words their capitals back."""

import itertools
import math
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from mmsimt.config.options import Options

SHORTEST_NOUN = 3  # letters, at the end of a compound
RARER_FORM = 2  # a word that takes both forms this often is decided by its neighbours
MAX_EXAMPLES = 100_000
PASSES, RATE, LEAST_WEIGHT = 5, 0.2, 0.15

_TOKEN = re.compile(r"\w+(?:-\w+)*|[^\w\s]")
_DOTTED_I = ("tr", "az")


def lower(text: str, language: str) -> str:
    return (text.replace("İ", "i").replace("I", "ı") if language in _DOTTED_I else text).lower()


def capitalize(word: str, language: str) -> str:
    """Leaves all but the first letter alone."""
    return ("İ" if word[:1] == "i" and language in _DOTTED_I else word[:1].upper()) + word[1:]


class Casing(Options):
    usual: dict[str, str] = {}  # noqa: RUF012 (lower-case word -> its most frequent form)
    weights: dict[str, float] = {}  # noqa: RUF012 (a logistic model of the capital, for words that have both forms)

    def restore(self, token: str, language: str, before: str = "", after: str = "") -> str:
        if token not in self.weights:
            return _usual(token, self.usual, language)
        evidence = sum(self.weights.get(clue, 0) for clue in _clues(before, token, after, self.usual, language))
        return capitalize(token, language) if evidence > 0 else token


def learn_casing(lines: Iterable[str], language: str) -> Casing:
    """A sentence's first word tells nothing, so it is left out."""
    sentences = [_TOKEN.findall(line) for line in lines]
    forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tokens in sentences:
        for _, token, _ in _inner_words(tokens):
            forms[lower(token, language)][token] += 1
    commonest = {word: counts.most_common(1)[0][0] for word, counts in sorted(forms.items())}
    usual: dict[str, str] = {}
    for word in sorted(commonest, key=len):  # a guess looks only at shorter words
        if _usual(word, usual, language) != commonest[word] or commonest[word] != word:
            usual[word] = commonest[word]
    both = {
        word for word, counts in forms.items() if min(counts[word], counts[capitalize(word, language)]) >= RARER_FORM
    }
    examples = (
        (_clues(lower(before, language), word, lower(after, language), usual, language), token != word)
        for tokens in sentences
        for before, token, after in _inner_words(tokens)
        if (word := lower(token, language)) in both and word != capitalize(word, language)
    )
    weights = _fit(list(itertools.islice(examples, MAX_EXAMPLES)))
    kept = {clue: round(weight, 2) for clue, weight in weights.items() if abs(weight) >= LEAST_WEIGHT or clue in both}
    return Casing(usual=usual, weights=kept)


def _inner_words(tokens: list[str]) -> Iterable[tuple[str, str, str]]:
    """Each word that does not open a sentence, between its neighbours."""
    start = next((place for place, token in enumerate(tokens) if token[0].isalnum()), len(tokens))
    triples = zip(tokens[start:], tokens[start + 1 :], [*tokens[start + 2 :], ""], strict=False)
    return [triple for triple in triples if triple[1][0].isalnum() and triple[0] not in ".!?"]


def _usual(token: str, usual: dict[str, str], language: str) -> str:
    """An unseen German compound is a noun if its last part is one."""
    if token in usual or language != "de":
        return usual.get(token, token)
    tails = (token[start:] for start in range(1, len(token) - SHORTEST_NOUN + 1))
    last = next((usual[tail] for tail in tails if tail in usual), token)
    return "-".join(part.capitalize() for part in token.split("-")) if last[:1].isupper() else token


def _clues(before: str, word: str, after: str, usual: dict[str, str], language: str) -> list[str]:
    """The first is the word itself. The others hold a space, so they are never taken for one."""
    next_case = "capital" if _usual(after, usual, language)[:1].isupper() else "small"
    shared = [f"after {before}", f"before {after}", f"next {next_case}"]
    return [word, *shared, *(f"{word} {clue}" for clue in shared)]


def _fit(examples: list[tuple[list[str], bool]]) -> dict[str, float]:
    weights: defaultdict[str, float] = defaultdict(float)
    draw = random.Random(0)
    for number in range(1, PASSES + 1):
        for clues, capital in draw.sample(examples, len(examples)):
            error = capital - (1 + math.tanh(sum(weights[clue] for clue in clues) / 2)) / 2
            for clue in clues:
                weights[clue] += RATE / number * error
    return weights
