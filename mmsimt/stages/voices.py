"""Voices that can say some words of a longer text, so that those around them shape their sound."""

import ctypes
import functools
import re
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mmsimt_common.errors import UserError, missing_extra

ENGLISH = "en_US-ljspeech-medium"
PIPER_VOICES = "rhasspy/piper-voices"
ESPEAK = "espeak:"

_PIPER_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")


class Voice(Protocol):
    rate: int

    def say(self, before: list[str], words: list[str], after: list[str], speed: float) -> np.ndarray:
        """The 16-bit samples of `words` alone."""
        ...


def load_voice(name: str | None, language: str) -> Voice:
    """A Piper voice's name or file, or an espeak-ng voice. By default, Piper speaks English and espeak-ng the rest."""
    name = name or (ENGLISH if language == "en" else ESPEAK + language)
    try:
        if name.endswith(".onnx") or _PIPER_NAME.fullmatch(name):
            return PiperVoice(name)
        return EspeakVoice(name.removeprefix(ESPEAK))
    except ModuleNotFoundError:
        raise missing_extra("Speaking", "speech") from None


class PiperVoice:
    def __init__(self, name: str) -> None:
        import piper_tts

        path = _download(match) if (match := _PIPER_NAME.fullmatch(name)) else Path(name)
        if not path.is_file() or not Path(f"{path}.json").is_file():
            raise UserError(f"A Piper voice needs both {path} and {path}.json")
        self._voice: Any = piper_tts.PiperVoice.load(path, include_alignments=True)
        self._settings, self.rate = piper_tts.SynthesisConfig, self._voice.config.sample_rate

    def say(self, before: list[str], words: list[str], after: list[str], speed: float) -> np.ndarray:
        parts = [self._ids(part) for part in (before, words, after)]
        if not parts[1]:
            return np.zeros(0, np.int16)
        *opening, closing = self._voice.phonemes_to_ids([])
        ids = [*opening, *parts[0], *parts[1], *parts[2], closing]
        settings = self._settings(length_scale=self._voice.config.length_scale / speed)
        samples, lengths = self._voice.phoneme_ids_to_audio(ids, settings, include_alignments=True)
        first = len(opening) + len(parts[0])
        start, stop = lengths[:first].sum(), lengths[: first + len(parts[1])].sum() if after else None
        return (32767 * samples[start:stop].clip(-1, 1)).astype(np.int16)

    def _ids(self, words: list[str]) -> list[int]:
        sentences = self._voice.phonemize(_plain(words))
        phonemes = [phoneme for sentence in sentences for phoneme in (*sentence, " ")]
        *opening, _ = self._voice.phonemes_to_ids([])
        return self._voice.phonemes_to_ids(phonemes)[len(opening) : -1]


class _Event(ctypes.Structure):
    """espeak_EVENT."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("type", "message", "character", "length", "millisecond", "sample")),
        ("user_data", ctypes.c_void_p),
        ("id", ctypes.c_char * 8),
    )


_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event))
# From espeak-ng's speak_lib.h.
_SYNCHRONOUS, _DO_NOT_EXIT, _WORD, _RATE, _BY_CHARACTER, _UTF8, _END_PAUSE = 2, 0x8000, 1, 1, 1, 1, 0x1000
_WORDS_PER_MINUTE = 185


class EspeakVoice:
    """espeak-ng has one state for the whole process, so only one thread may speak."""

    def __init__(self, name: str) -> None:
        self._library, self.rate = _espeak()
        self._name = name.encode()
        if not re.fullmatch(r"[\w+-]{1,30}", name) or self._library.espeak_SetVoiceByName(self._name):
            raise UserError(
                f"There is no voice {name!r}. Give a language, as in {ESPEAK}de, or a Piper voice: {ENGLISH}"
            )

    def say(self, before: list[str], words: list[str], after: list[str], speed: float) -> np.ndarray:
        blocks, starts = [], []

        def receive(samples: Any, count: int, events: Any) -> int:
            blocks.append(ctypes.string_at(samples, 2 * count) if count > 0 else b"")
            for event in events:  # it ends with one of type 0
                if not event.type:
                    break
                if event.type == _WORD:
                    starts.append((event.character - 1, event.millisecond * self.rate // 1000))
            return 0

        texts = [_plain(part) + " " * bool(part) for part in (before, words, after)]
        text, callback, library = "".join(texts).encode(), _Callback(receive), self._library
        library.espeak_SetSynthCallback(callback)
        library.espeak_SetVoiceByName(self._name)
        library.espeak_SetParameter(_RATE, round(_WORDS_PER_MINUTE * speed), 0)
        flags = _UTF8 if after else _UTF8 | _END_PAUSE * (words[-1][-1] in ".!?")
        library.espeak_Synth(text, ctypes.c_size_t(len(text) + 1), 0, _BY_CHARACTER, 0, flags, None, None)
        samples = np.frombuffer(b"".join(blocks), np.int16)

        def sample_at(character: int) -> int:
            return next((sample for place, sample in starts if place >= character), len(samples))

        return samples[sample_at(len(texts[0])) if before else 0 : sample_at(len(texts[0]) + len(texts[1]))]


@functools.cache
def _espeak() -> tuple[Any, int]:
    import espeakng_loader

    library = ctypes.CDLL(espeakng_loader.get_library_path())
    return library, library.espeak_Initialize(_SYNCHRONOUS, 0, espeakng_loader.get_data_path().encode(), _DO_NOT_EXIT)


def _plain(words: list[str]) -> str:
    """Both engines take what stands in double brackets for phonemes, and espeak-ng obeys control characters."""
    return re.sub(r"[\[\]\x00-\x1f]", " ", " ".join(words))


def _download(name: re.Match[str]) -> Path:
    from mmsimt_common.hub import fetch_file, loading

    file = f"{name[2]}/{name[1]}/{name[3]}/{name[4]}/{name[0]}.onnx"
    with loading(f"the voice {name[0]}"):
        fetch_file(PIPER_VOICES, f"{file}.json")
        return fetch_file(PIPER_VOICES, file)
