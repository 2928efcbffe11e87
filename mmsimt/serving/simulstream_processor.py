"""A simulstream speech processor. simulstream carries audio, so this translates what another processor hears."""

from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from simulstream.server.speech_processors import SpeechProcessor, speech_processor_class_load
from simulstream.server.speech_processors.incremental_output import IncrementalOutput

from mmsimt.decoding.translator import Translator
from mmsimt.models.hub.languages import long_code, same_language
from mmsimt.stages.base import SAMPLE_RATE, Clock, joined
from mmsimt.stages.recognizer import DEFAULT_RECOGNIZER, STEP, Listener, Recognizer
from mmsimt_common.errors import UserError

KEPT_TOKENS = 256  # of the transcript; a recogniser cannot revise further back


class Processor(SpeechProcessor):
    """Config keys: `recognizer` (a speech processor's config), `model`, and optionally `pair`, `policy`, `image`,
    `device`, `plugins`, `language` (the recogniser's code for the source language) and `hold`: how many of the
    transcript's last words wait, as the recogniser may revise them.
    """

    translator: ClassVar[Translator]

    @classmethod
    def load_model(cls, config: SimpleNamespace) -> None:
        if not hasattr(cls, "translator"):  # simulstream calls this for each processor of its pool
            given = {key: getattr(config, key) for key in ("device", "pair", "plugins") if hasattr(config, key)}
            cls.translator = Translator.load(config.model, **given)
        speech_processor_class_load(config.recognizer["type"]).load_model(SimpleNamespace(**config.recognizer))

    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__(config)
        self.recognizer = speech_processor_class_load(config.recognizer["type"])(SimpleNamespace(**config.recognizer))
        self.regions = self.translator.regions(getattr(config, "image", None))
        self.clear()

    @property
    def speech_chunk_size(self) -> float:
        return self.recognizer.speech_chunk_size

    def clear(self) -> None:
        self.recognizer.clear()
        self.set_source_language(self.translator.model.direction.source)
        self.stream = self.translator.stream(getattr(self.config, "policy", None), self.regions, segment=True)
        self.tokens: list[str] = []
        self.pushed = 0  # words of `tokens`

    def set_source_language(self, language: str) -> None:
        if not same_language(source := self.translator.model.direction.source, language):
            raise UserError(f"This model translates from {source}, not {language}")
        seamless = "seamless" in self.config.recognizer["type"].lower()
        code = getattr(self.config, "language", long_code(source) if seamless else source)
        self.recognizer.set_source_language(code)
        self.recognizer.set_target_language(code)  # it transcribes

    def set_target_language(self, language: str) -> None:
        if not same_language(target := self.translator.model.direction.target, language):
            raise UserError(f"This model translates into {target}, not {language}")

    def process_chunk(self, waveform: np.ndarray[Any, Any]) -> IncrementalOutput:
        return self._translate(self.recognizer.process_chunk(waveform), final=False)

    def end_of_stream(self) -> IncrementalOutput:
        return self._translate(self.recognizer.end_of_stream(), final=True)

    def tokens_to_string(self, tokens: list[str]) -> str:
        return self.stream.separator.join(tokens)

    def _translate(self, heard: IncrementalOutput, final: bool) -> IncrementalOutput:
        self.tokens[max(0, len(self.tokens) - len(heard.deleted_tokens)) :] = heard.new_tokens
        transcript = self._words(self.tokens)
        settled = max(self.pushed, len(transcript) - (0 if final else getattr(self.config, "hold", 1)))
        words = [*map(str, self.stream.push(" ".join(transcript[self.pushed : settled]), final))]
        self.pushed = settled
        if len(self.tokens) > 2 * KEPT_TOKENS:
            self.tokens = self.tokens[-KEPT_TOKENS:]
            self.pushed = max(0, self.pushed - (len(transcript) - len(self._words(self.tokens))))
        return IncrementalOutput(words, self.tokens_to_string(words), [], "")

    def _words(self, tokens: list[str]) -> list[str]:
        return self.recognizer.tokens_to_string(tokens).split()


class Whisper(SpeechProcessor):
    """mmsimt's own recogniser, which takes nothing back. Config keys, all optional: `model`, `policy` and `device`."""

    recognizers: ClassVar[dict[tuple[str, str], Recognizer]] = {}

    @classmethod
    def load_model(cls, config: SimpleNamespace) -> None:
        """Each language's is loaded when it is first set."""

    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__(config)
        self.set_source_language("en")

    @property
    def speech_chunk_size(self) -> float:
        return STEP / SAMPLE_RATE

    def set_source_language(self, language: str) -> None:
        self.language = language
        self.clear()

    def set_target_language(self, language: str) -> None:
        """It writes the language that it hears."""

    def clear(self) -> None:
        self.listener: Listener | None = None

    def process_chunk(self, waveform: np.ndarray[Any, Any]) -> IncrementalOutput:
        return self._hear(waveform, final=False)

    def end_of_stream(self) -> IncrementalOutput:
        return self._hear(np.zeros(0, np.float32), final=True)

    def tokens_to_string(self, tokens: list[str]) -> str:
        return " ".join(tokens)

    def _hear(self, samples: np.ndarray[Any, Any], final: bool) -> IncrementalOutput:
        name, device = getattr(self.config, "model", DEFAULT_RECOGNIZER), getattr(self.config, "device", None)
        if (key := (name, self.language)) not in self.recognizers:
            self.recognizers[key] = Recognizer.load(name, device, f"{self.language}-{self.language}")
        self.listener = self.listener or Listener(self.recognizers[key], getattr(self.config, "policy", None), Clock())
        words = joined(self.listener.push(samples, final)).heard
        return IncrementalOutput(words, " ".join(words), [], "")
