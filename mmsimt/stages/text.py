"""The stages from words to words."""

from typing import Protocol

from mmsimt.decoding.boundaries import Boundaries
from mmsimt.decoding.stream import TimedWord
from mmsimt.stages.base import Clock, Stretch

# A recogniser may go on without a full stop, and a translator's work grows with the square of a sentence.
LONG_SENTENCE = 40  # words, from which a comma ends it
LONGEST_SENTENCE = 60


class SentenceEnds:
    """Finds them as in typed text. A word such as "U.S." is held until the next shows whether it ends one."""

    def __init__(self, language: str, clock: Clock) -> None:
        self._boundaries, self._clock = Boundaries(language), clock
        self._spoken: list[int] = []  # of the words that are held
        self._length = 0

    def push(self, arrived: list[Stretch], final: bool = False) -> list[Stretch]:
        stretches = [Stretch()]
        for stretch in arrived:
            self._spoken += stretch.spoken
            passed = [each for word in stretch.words for each in self._boundaries.add(word)]
            for word, last in [*passed, *(self._boundaries.finish() if stretch.ends_sentence else [])]:
                stretches[-1].words.append(self._clock.word(word))
                stretches[-1].heard.append(str(word))
                stretches[-1].spoken.append(self._spoken.pop(0))
                self._length += 1
                if last or self._length >= (LONG_SENTENCE if word[-1] in ",;:" else LONGEST_SENTENCE):
                    self._end(stretches)
            if stretch.ends_sentence and self._length:
                self._end(stretches)
        return stretches if stretches[-1].words else stretches[:-1]

    def _end(self, stretches: list[Stretch]) -> None:
        stretches[-1].ends_sentence, self._length = True, 0
        stretches.append(Stretch())


class TextStream(Protocol):
    separator: str

    def push(self, text: str, final: bool = False) -> list[TimedWord]: ...


class Translating:
    def __init__(self, stream: TextStream, clock: Clock) -> None:
        self._stream, self._clock = stream, clock

    def push(self, arrived: list[Stretch], final: bool = False) -> list[Stretch]:
        translated = []
        for stretch in arrived:
            words = self._stream.push(" ".join(stretch.words), stretch.ends_sentence)
            timed = [*map(self._clock.word, words)]
            translated.append(Stretch(timed, stretch.ends_sentence, stretch.heard, stretch.spoken))
        return translated
