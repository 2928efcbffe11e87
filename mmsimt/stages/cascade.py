"""From speech to its translation: a recogniser, sentence ends, a translator and a speaker, one after another."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mmsimt.decoding.translator import Image, Translator
from mmsimt.policies import Policy
from mmsimt.stages.audio import read_audio
from mmsimt.stages.base import Clock, Stage, Stretch
from mmsimt.stages.recognizer import STEP, Listener, Recognizer
from mmsimt.stages.text import SentenceEnds, Translating
from mmsimt_common.errors import UserError


class Cascade:
    """For one recording. Without a translator, it gives the recogniser's own words.

    A word's `delay` is the milliseconds of audio that had arrived, and its `seconds` are how much later it was ready.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        translator: Translator | None = None,
        policy: str | Policy | None = None,
        recognizer_policy: str | Policy | None = None,
        image: Image = None,
        speaker: Callable[[Clock], Stage] | None = None,
    ) -> None:
        """`policy` and `image` are the translator's. `speaker` makes a last stage, which is given each stretch."""
        self.clock = clock = Clock()
        self.separator = " "
        self.stages: list[Stage] = [
            Listener(recognizer, recognizer_policy, clock),
            SentenceEnds(recognizer.language, clock),
        ]
        if translator:
            if (source := translator.model.direction.source) != recognizer.language:
                raise UserError(f"The recogniser writes {recognizer.language}, but the translator reads {source}")
            stream = translator.stream(policy, image)
            self.stages.append(Translating(stream, clock))
            self.separator = stream.separator
        self._speaker = speaker(clock) if speaker else None

    def push(self, samples: np.ndarray, final: bool = False) -> list[Stretch]:
        """Takes one channel at 16 kHz, between -1 and 1, and returns what it released."""
        samples = np.asarray(samples)
        if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
            raise UserError("Give the samples of one channel, as finite floating-point numbers")
        self.clock.start(len(samples))
        stretches = self.stages[0].push(samples.astype(np.float32), final)
        for stage in self.stages[1:]:
            stretches = stage.push(stretches, final)
        if self._speaker:
            self._speaker.push(stretches, final)
        self.clock.stop()
        return stretches

    def translate(self, audio: str | Path) -> Iterator[Stretch]:
        """Of a file, or of standard input for `-`. If it breaks off, the error follows all that came before."""
        try:
            for block in read_audio(audio, STEP):
                yield from self.push(block)
        except (UserError, KeyboardInterrupt):
            yield from self.push(np.zeros(0), final=True)
            raise
        yield from self.push(np.zeros(0), final=True)
