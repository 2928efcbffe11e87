"""What a stage is, and what passes between two of them."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from mmsimt.decoding.stream import TimedWord

SAMPLE_RATE = 16_000


class Clock:
    """Milliseconds from the start of the recording, as if it were played live.

    Work on some audio begins when that has arrived, or when the work before it is done.
    """

    def __init__(self) -> None:
        self._samples, self._begun, self._started, self._finished = 0, 0.0, time.perf_counter(), 0.0

    @property
    def received(self) -> int:
        return round(1000 * self._samples / SAMPLE_RATE)

    @property
    def now(self) -> float:
        return self._begun + 1000 * (time.perf_counter() - self._started)

    def start(self, samples: int) -> None:
        self._samples += samples
        self._begun, self._started = max(self._finished, self.received), time.perf_counter()

    def stop(self) -> None:
        self._finished = self.now

    def word(self, text: str) -> TimedWord:
        """Released now."""
        return TimedWord(text, self.received, (self.now - self.received) / 1000)


@dataclass
class Stretch:
    """Words that were released together, and are never taken back. They lie within one sentence.

    `heard` has the recogniser's words that arrived with them, and `spoken` when each of those was said, in ms.
    """

    words: list[TimedWord] = field(default_factory=list)
    ends_sentence: bool = False
    heard: list[str] = field(default_factory=list)
    spoken: list[int] = field(default_factory=list)


class Stage(Protocol):
    def push(self, arrived: Any, final: bool = False) -> list[Stretch]:
        """Takes samples, or the stretches of the stage before it. After a `final` push, nothing is held back."""
        ...


def joined(stretches: Iterable[Stretch]) -> Stretch:
    whole = Stretch(ends_sentence=True)
    for stretch in stretches:
        whole.words += stretch.words
        whole.heard += stretch.heard
        whole.spoken += stretch.spoken
    return whole


def sentences(stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """Each as soon as it has ended."""
    parts = []
    for stretch in stretches:
        parts.append(stretch)
        if stretch.ends_sentence:
            yield joined(parts)
            parts = []
