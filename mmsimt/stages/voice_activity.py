"""Finds the speech in audio, with Silero's detector. Whisper invents words for silence and noise."""

import functools
import importlib.util
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmsimt.stages.base import SAMPLE_RATE
from mmsimt_common.errors import missing_extra

BLOCK, OVERLAP = 512, 64  # samples, as the detector takes them: 32 ms
STARTS, STOPS = 0.5, 0.35  # probabilities of speech
LEAST_BLOCKS = 4  # of speech in a row; a click has fewer
BLOCKS_BEFORE = 12  # that an utterance begins with, those included
PAUSE_BLOCKS = 18  # that end an utterance


class Speech(NamedTuple):
    """More of an utterance."""

    samples: np.ndarray
    start: int  # among all samples
    ends: bool
    voiced: bool = True  # or else it is all of the pause at its end


@functools.cache
def load_detector() -> Any:
    """Importing `silero_vad` would leave torch with one thread, so only its file is used."""
    package = importlib.util.find_spec("silero_vad")
    if package is None or package.origin is None:
        raise missing_extra("Recognising speech", "speech")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    path = Path(package.origin).parent / "data" / "silero_vad.onnx"
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


class VoiceActivity:
    def __init__(self) -> None:
        self._detector = load_detector()
        self._state = np.zeros((2, 1, 128), np.float32)
        self._waiting = np.zeros(OVERLAP, np.float32)
        # Whisper drops a word that has no silence before it, as at the very start of a recording.
        self._before = deque([np.zeros(BLOCK, np.float32)] * BLOCKS_BEFORE, BLOCKS_BEFORE)
        self._speaking, self._loud, self._quiet, self._judged = False, 0, 0, 0

    @property
    def silence(self) -> float:
        """Seconds since the last speech."""
        return self._quiet * BLOCK / SAMPLE_RATE

    def add(self, samples: np.ndarray, final: bool = False) -> list[Speech]:
        self._waiting = np.concatenate([self._waiting, samples])
        found, blocks = [], []
        while len(self._waiting) >= OVERLAP + BLOCK:
            block = self._waiting[OVERLAP : OVERLAP + BLOCK]
            self._judge_block()
            if self._speaking:
                blocks.append(block)
            else:
                self._before.append(block)
            if self._speaking and self._quiet >= PAUSE_BLOCKS:
                found.append(self._speech(blocks, ends=True))
                self._speaking, blocks = False, []
            elif not self._speaking and self._loud >= LEAST_BLOCKS:
                self._speaking, blocks = True, list(self._before)
                self._before.clear()
        if self._speaking and (blocks or final):
            found.append(self._speech(blocks, ends=final))
            self._speaking = not final
        return found

    def _judge_block(self) -> None:
        inputs = {"input": self._waiting[None, : OVERLAP + BLOCK], "state": self._state, "sr": np.array(SAMPLE_RATE)}
        probability, self._state = self._detector.run(None, inputs)
        self._loud = self._loud + 1 if probability.item() >= STARTS else 0
        is_speech = probability.item() >= STOPS if self._speaking else self._loud >= LEAST_BLOCKS
        self._quiet = 0 if is_speech else self._quiet + 1
        self._waiting, self._judged = self._waiting[BLOCK:], self._judged + BLOCK

    def _speech(self, blocks: list[np.ndarray], ends: bool) -> Speech:
        samples = np.concatenate([np.zeros(0, np.float32), *blocks])
        return Speech(samples, self._judged - len(samples), ends, voiced=self._quiet < len(blocks))
