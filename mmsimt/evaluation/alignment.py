"""A word aligner that learns from the sentences that it is given, so it needs no download.

It is IBM model 2 with the prior and the sparse updates of fast_align (Dyer et al. 2013), in both directions.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from mmsimt.data.words import source_words
from mmsimt.evaluation.logs import Instance

UNALIGNED = -1
NULL_SHARE, TENSION, SPARSITY, ROUNDS = 0.08, 4.0, 0.01, 5  # fast_align's defaults
MOST_WORDS = 200  # of a side; the work grows with the product of the two

Words = tuple[str, ...]
Pair = tuple[Words, Words]


def timed_words(instance: Instance) -> list[str] | None:
    """Whatever has one delay each, if the log spells it."""
    choices = (source_words(instance.prediction, characters) for characters in (False, True))
    return next((words for words in choices if len(words) == len(instance.delays) and instance.unit != "piece"), None)


def align_logs(
    logs: Sequence[Sequence[Instance]], further: Iterable[tuple[str, str]] = ()
) -> list[list[list[int] | None]]:
    """For each written word, the place of its source word or UNALIGNED. None for a sentence that cannot be aligned.

    It also learns from the references, and from `further` sentences with their translations.
    """
    wanted = [[_pair(instance) for instance in log] for log in logs]
    texts = [*further, *((each.source, each.reference or "") for each in logs[0])]
    known = [(_plain(source.split()), _plain(target.split())) for source, target in texts]
    pairs = [
        pair for pair in dict.fromkeys([*known, *(pair for own in wanted for pair in own)]) if pair and _fits(pair)
    ]
    found = dict(zip(pairs, align(pairs), strict=True))
    return [[found.get(pair) if pair else None for pair in own] for own in wanted]


def anticipated(instance: Instance, links: Sequence[int]) -> list[bool]:
    """For each written word, whether its source word was still to come, and had not occurred before."""
    source = _plain(_source_units(instance))
    return [
        link != UNALIGNED and source[link] not in source[: int(delay)]
        for link, delay in zip(links, instance.delays, strict=True)
    ]


def align(pairs: Sequence[Pair]) -> list[list[int]]:
    """Two words are aligned if each is the other's best. One direction alone finds a source for any word."""
    both = zip(_best_sources(pairs), _best_sources([(target, source) for source, target in pairs]), strict=True)
    return [
        [link if link != UNALIGNED and back[link] == place else UNALIGNED for place, link in enumerate(links)]
        for links, back in both
    ]


def _best_sources(pairs: Sequence[Pair]) -> list[list[int]]:
    if not pairs:
        return []
    ids: dict[str | None, int] = defaultdict(count().__next__)
    sources, targets, priors = [], [], []
    for source, target in pairs:
        own, other = np.array([ids[word] for word in (None, *source)]), np.array([ids[word] for word in target])
        sources.append(np.tile(own, len(other)))
        targets.append(np.repeat(other, len(own)))
        priors.append(_prior(len(source), len(target)).ravel())
    sizes = np.repeat([len(source) + 1 for source, _ in pairs], [len(target) for _, target in pairs])
    starts, prior = np.cumsum(sizes) - sizes, np.concatenate(priors)
    kinds, cells = np.unique(np.concatenate(sources) * len(ids) + np.concatenate(targets), return_inverse=True)
    given, chances = kinds // len(ids), prior
    for _ in range(ROUNDS):
        counts = np.bincount(cells, chances / np.repeat(np.add.reduceat(chances, starts), sizes)) + SPARSITY
        chances = prior * np.exp(_digamma(counts) - _digamma(np.bincount(given, counts)[given]))[cells]
    ends = np.cumsum([(len(source) + 1) * len(target) for source, target in pairs])
    tables = zip(pairs, np.split(chances, ends[:-1]), strict=True)
    return [(table.reshape(len(target), -1).argmax(1) - 1).tolist() for (_, target), table in tables]


def _prior(source: int, target: int) -> np.ndarray:
    """[target, 1 + source], where the first column stands for no word."""
    closeness = np.exp(
        -TENSION * np.abs(np.arange(1, source + 1) / source - np.arange(1, target + 1)[:, None] / target)
    )
    return np.hstack([np.full((target, 1), NULL_SHARE), (1 - NULL_SHARE) * closeness / closeness.sum(1, keepdims=True)])


def _digamma(values: np.ndarray) -> np.ndarray:
    """Within 0.002. torch has it, but scoring a log should not wait for torch."""
    return np.log(values + 3.5) + 1 / (24 * (values + 3.5) ** 2) - sum(1 / (values + step) for step in range(4))


def _source_units(instance: Instance) -> list[str]:
    return source_words(instance.source, instance.unit == "character")


def _pair(instance: Instance) -> Pair | None:
    source, words = _source_units(instance), timed_words(instance)
    spelt = instance.unit in ("word", "character") and len(source) == instance.source_length
    return (_plain(source), _plain(words)) if words and spelt else None


def _fits(pair: Pair) -> bool:
    return all(0 < len(side) <= MOST_WORDS for side in pair)


def _plain(words: Iterable[str]) -> Words:
    return tuple(word.casefold().strip(".,;:!?\"'()„“”«»") or word for word in words)
