"""Recognises or translates speech while it arrives, with Whisper in the engine that translates text."""

from pathlib import Path
from typing import cast

import numpy as np

from mmsimt.backends.whisper import Sound, WhisperBackend
from mmsimt.config.folders import HUB, is_pretrained
from mmsimt.config.schema import Precision
from mmsimt.data.tokenizer import WordJoiner
from mmsimt.decoding.engine import Engine
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.models.hub.loading import takes_speech
from mmsimt.models.hub.whisper import ANY_LANGUAGE, EARLIER_PIECES, FRAME, Heard, Whisper
from mmsimt.models.model import Model
from mmsimt.policies import Policy, parse_policy
from mmsimt.policies.offline import AlignAtt, LocalAgreement
from mmsimt.policies.rules import Consecutive
from mmsimt.stages.base import SAMPLE_RATE, Clock, Stretch
from mmsimt.stages.voice_activity import Speech, VoiceActivity, load_detector
from mmsimt_common.devices import choose_device, fast_half
from mmsimt_common.errors import UserError

DEFAULT_RECOGNIZER = "hf:openai/whisper-base"
DEFAULT_POLICY = "align-att:f=15,sure=0.8,patience=60"
STEP = SAMPLE_RATE // 2  # samples between two passes of the model, at the least
MOST_AT_ONCE = 4 * SAMPLE_RATE
PIECES_PER_FRAME = 0.5  # at the most; twice what a fast speaker needs
LONG_PAUSE = 1.5  # seconds, after which a sentence is over whatever its punctuation
PUNCTUATION = {",": 1, ".": 2, "?": 2, "!": 2}  # how good a place to cut the audio
# In frames, of which a second has 50:
FIRST_PASS = 60
WINDOW = 450  # past this, the audio of words that are written is dropped
KEPT = 150  # at the least, when that happens
LONGEST = 1200  # an utterance that could not be shortened is ended here


def is_speech_model(name: str | Path) -> bool:
    return is_pretrained(name) and takes_speech(str(name).removeprefix(HUB))


class Recognizer:
    """A speech model. `Recognizer.load` gives one, and any number of cascades can share it."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(
        cls,
        model: str | Path = DEFAULT_RECOGNIZER,
        device: str | None = None,
        pair: str | None = "en-en",
        precision: Precision | None = None,
    ) -> "Recognizer":
        """`pair` is as in de-de to transcribe, or de-en to translate. None translates any language into English.

        The default precision is bfloat16 on a device that has it.
        """
        load_detector()  # a missing extra is named before anything is downloaded
        if not is_speech_model(model):
            raise UserError(f"{model} is not a speech model. Name a Whisper, such as {DEFAULT_RECOGNIZER}.")
        chosen, pair = choose_device(device), pair or f"{ANY_LANGUAGE}-en"
        loaded = Model.load(model, (), pair).in_precision(precision or ("bfloat16" if fast_half(chosen) else "float32"))
        loaded.network.to(chosen)
        return cls(loaded)

    @property
    def language(self) -> str:
        """That it writes."""
        return self.model.direction.target

    def policy(self, policy: str | Policy | None) -> Policy:
        chosen = policy if isinstance(policy, Policy) else parse_policy(policy or DEFAULT_POLICY)
        built_in = type(chosen).__module__.startswith("mmsimt.")
        if built_in and not isinstance(chosen, AlignAtt | LocalAgreement) and chosen != Consecutive():
            raise UserError("Over audio, the policies are align-att, local-agreement, and consecutive without a beam")
        return chosen


class _Transcript(Hypothesis):
    def catch_up(self) -> None:
        self.read = max(self.read, len(self.source.unit_ends))
        super().catch_up()


class Listener:
    """The stage from samples to words. Its time and memory do not grow with the recording."""

    def __init__(self, recognizer: Recognizer, policy: str | Policy | None, clock: Clock) -> None:
        self._model, self._policy, self._clock = recognizer.model, recognizer.policy(policy), clock
        backend = WhisperBackend(self._model)
        self._engine, self._activity = Engine(backend), VoiceActivity()
        self._vocabulary = self._model.vocabularies.target
        slow = self._model.network.device.type == "cpu" and not cast(Whisper, backend.runner).shortens
        self._step = 2 * STEP if slow else STEP  # to keep up with the speaker
        self._joiner = WordJoiner(self._vocabulary)
        self._open: tuple[Sound, _Transcript] | None = None
        self._start = 0  # of the open sound, among all samples
        self._taken = 0  # pieces of its transcript
        self._passed = 0  # samples of it at the last pass
        self._word_start = 0  # in milliseconds
        self._earlier: list[int] = []
        self._in_sentence = False

    def push(self, arrived: np.ndarray, final: bool = False) -> list[Stretch]:
        """`arrived` is one channel at 16 kHz, between -1 and 1."""
        stretches = []
        for start in range(0, max(len(arrived), 1), MOST_AT_ONCE):
            end = start + MOST_AT_ONCE
            for speech in self._activity.add(arrived[start:end], final and end >= len(arrived)):
                stretches.append(self._hear(speech))
                self._in_sentence |= bool(stretches[-1].words)
            if self._in_sentence and (self._activity.silence >= LONG_PAUSE or (final and end >= len(arrived))):
                stretches.append(Stretch(ends_sentence=True))
                self._in_sentence = False
        return [each for each in stretches if each.words or each.ends_sentence]

    def _hear(self, speech: Speech) -> Stretch:
        if not self._open and not speech.voiced:  # what is left of an utterance that grew too long
            return Stretch()
        sound, transcript = self._open or self._begin(speech.start, np.zeros(0, np.float32), [])
        ends = speech.ends or len(sound.heard) >= LONGEST
        sound.hear(speech.samples, ends)
        # The detector's blocks do not divide a step, so a little less will do.
        due = len(sound.heard) >= FIRST_PASS and len(sound.heard.samples) - self._passed >= 0.9 * self._step
        if not ends and not due:
            return Stretch()
        self._passed = len(sound.heard.samples)
        self._engine.advance([transcript])
        stretch = self._release(sound, transcript, ends)
        if ends:
            self._close(transcript, len(transcript.pieces))
        elif len(sound.heard) > WINDOW:
            self._shorten(sound, transcript)
        return stretch

    def _release(self, sound: Sound, transcript: _Transcript, ends: bool) -> Stretch:
        stretch = Stretch()

        def add(words: list[str]) -> None:
            stretch.words += map(self._clock.word, words)
            stretch.heard += words
            stretch.spoken += [self._word_start] * len(words)

        for place in range(self._taken, len(transcript.pieces)):
            if not place or transcript.pieces[place - 1] == self._vocabulary.word_end:
                self._word_start = 1000 * max(0, self._start + FRAME * sound.peaks[place]) // SAMPLE_RATE
            add(self._joiner.add(transcript.pieces[place]))
        add(self._joiner.flush() if ends else [])
        self._taken = len(transcript.pieces)
        return stretch

    def _shorten(self, sound: Sound, transcript: _Transcript) -> None:
        """Cuts before a written word, if possible after punctuation. The words after the cut are written already."""
        pieces, peaks, texts = transcript.pieces, sound.peaks, self._vocabulary.texts
        starts = [place for place in range(2, len(pieces)) if pieces[place - 1] == self._vocabulary.word_end]
        usable = [place for place in starts[:-2] if KEPT <= peaks[place] <= len(sound.heard) - KEPT]
        usable = [place for place in usable if peaks[place - 2] <= peaks[place]]
        if not usable:
            return
        cut = max(usable, key=lambda place: (PUNCTUATION.get(texts[pieces[place - 2]], 0), place))
        frames = sound.heard.samples[: FRAME * len(sound.heard)].reshape(-1, FRAME)
        first = max(peaks[cut - 2], peaks[cut] - 10)
        frame = first + int(np.square(frames[first : peaks[cut] + 1]).sum(1).argmin())
        self._close(transcript, cut)
        rest, _ = self._begin(self._start + FRAME * frame, sound.heard.samples[FRAME * frame :], pieces[cut:])
        rest.peaks.update({place - cut: max(0, peak - frame) for place, peak in peaks.items() if place >= cut})

    def _begin(self, start: int, samples: np.ndarray, pieces: list[int]) -> tuple[Sound, _Transcript]:
        sound = Sound(
            end=-1, limits=self._model.network.limits, growth=PIECES_PER_FRAME, heard=Heard(samples[:0], self._earlier)
        )
        sound.hear(samples)
        self._open = sound, _Transcript(sound, self._policy, pieces=pieces)
        self._start, self._taken, self._passed = start, len(pieces), len(samples)
        return self._open

    def _close(self, transcript: _Transcript, pieces: int) -> None:
        """The first `pieces` become the text before the next audio."""
        own = [piece for piece in transcript.pieces[:pieces] if piece != self._vocabulary.word_end]
        self._earlier = [*self._earlier, *own][-EARLIER_PIECES:]
        self._engine.release([transcript])
        self._open = None
