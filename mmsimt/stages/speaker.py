"""Speaks a translation while it is released."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mmsimt.decoding.stream import TimedWord
from mmsimt.stages.base import Clock, Stretch
from mmsimt.stages.voices import Voice, load_voice
from mmsimt_common.errors import UserError, missing_extra

CONTEXT = 2  # words before a stretch, and at most as many after it
NEXT_PUSH = 700  # milliseconds, within which more words may be expected
CATCH_UP = 4000  # milliseconds of sound still to be played, at which it speaks twice as fast
FASTEST = 1.8
FADE = 0.004  # seconds at each cut, against clicks
SOFTWARE = "mmsimt"  # in a WAV's header, by which we know one that may be written again

Sink = Callable[[np.ndarray], None]


class Speaker:
    """The last stage. Its sound is on the recording's timeline, with silence while there is nothing to say.

    The newest words are kept back as lookahead only while there is other sound to play.
    """

    def __init__(self, voice: Voice, sink: Sink, clock: Clock, separator: str = " ") -> None:
        self._voice, self._sink, self._clock, self._separator = voice, sink, clock, separator
        self._said: list[str] = []
        self._waiting: list[str] = []
        self._samples = 0

    def push(self, arrived: list[Stretch], final: bool = False) -> list[Stretch]:
        """Gives the words that it spoke, each with the time at which its stretch begins to sound."""
        spoken = []
        for stretch in arrived:
            self._waiting += stretch.words
            if stretch.ends_sentence:
                spoken.append(Stretch(self._say(len(self._waiting)), ends_sentence=True))
                self._said = []
        count = len(self._waiting) - CONTEXT
        if final:
            count = len(self._waiting)
        elif self._backlog < NEXT_PUSH:
            count = min(len(self._waiting), max(1, len(self._waiting) - 1))
        return [*spoken, Stretch(self._say(count))] if count > 0 else spoken

    @property
    def _backlog(self) -> float:
        return 1000 * self._samples / self._voice.rate - self._clock.now

    def _say(self, count: int) -> list[TimedWord]:
        words, self._waiting = self._waiting[:count], self._waiting[count:]
        if not words:
            return []
        speed = min(FASTEST, 1 + max(0, self._backlog) / CATCH_UP)
        parts = [[self._separator.join(part)] if part else [] for part in (self._said, words, self._waiting[:CONTEXT])]
        samples = self._voice.say(parts[0], parts[1], parts[2], speed)
        self._said = [*self._said, *words][-CONTEXT:]
        rate = self._voice.rate
        silence = max(0, round(-self._backlog * rate / 1000))
        for start in range(0, silence, rate):
            self._sink(np.zeros(min(rate, silence - start), np.int16))
        begins = (self._samples + silence) / rate - self._clock.received / 1000
        edges = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1])
        self._sink((samples * np.minimum(1, edges / (FADE * rate))).astype(np.int16))
        self._samples += silence + len(samples)
        return [TimedWord(word, self._clock.received, begins) for word in words]


@contextmanager
def writing_wav(path: Path, rate: int) -> Iterator[Sink]:
    """Each sound is written at once, so the path may be a named pipe that a player reads."""
    try:
        import av
    except ModuleNotFoundError:
        raise missing_extra("Speaking", "speech") from None
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as old:
            if SOFTWARE.encode() not in old.read(200):
                raise UserError(f"--speak {path} exists, and mmsimt did not write it. Give another name, or delete it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        path.open("wb", buffering=0) as file,
        av.open(file, "w", "wav", container_options={"flush_packets": "1"}) as wav,
    ):
        wav.metadata["comment"] = SOFTWARE
        stream = wav.add_stream("pcm_s16le", rate, layout="mono")
        wav.start_encoding()

        def write(samples: np.ndarray) -> None:
            if len(samples):
                frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
                frame.sample_rate = rate
                wav.mux(stream.encode(frame))

        yield write


@contextmanager
def reading_aloud(path: Path, voice_name: str | None, language: str) -> Iterator[Callable[[str], None]]:
    """For whole lines of text, which have no timeline."""
    voice = load_voice(voice_name, language)
    with writing_wav(path, voice.rate) as sink:
        yield lambda text: sink(voice.say([], [text], [], 1))
