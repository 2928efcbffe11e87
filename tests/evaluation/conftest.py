import random

import pytest

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.results import Point, save_point

WORDS = ["ein", "Hund", "läuft", "über", "den", "Strand.", "zwei", "Kinder,", "spielen", "im", "Park", "3,5", "(rot)"]


def _wait_k(k, accuracy=0.8, seed=0, sentences=40, test_set=0, **fields):
    """A system that gets each word right by chance. Both sides have 8 to 14 words, so AL is k, up to 8."""
    texts, noise = random.Random(test_set), random.Random(seed)
    instances = []
    for index in range(sentences):
        length = texts.randint(8, 14)
        source, reference = [f"s{texts.randrange(99)}" for _ in range(length)], texts.choices(WORDS, k=length)
        words = [word if noise.random() < accuracy else "falsch" for word in reference]
        delays = [min(k + position, length) for position in range(length)]
        instances.append(
            Instance(
                index, " ".join(source), length, " ".join(words), length, delays, [], " ".join(reference), **fields
            )
        )
    return instances


def _save(run_dir, system, k, accuracy=0.8, split="test", seed=1, image="none", pair="en-de", **fields):
    instances = _wait_k(k, accuracy, seed, **fields)
    save_point(run_dir, Point(system, f"wait-k:k={k}", split, seed, image, pair), instances)
    return instances


@pytest.fixture(scope="session")
def wait_k():
    return _wait_k


@pytest.fixture(scope="session")
def save():
    """Stores a `wait_k` system's output as a point of a run, and returns it."""
    return _save
