"""Runs Whisper for the engine. A unit of the source is a frame of audio."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch

from mmsimt.backends.base import Row, Source
from mmsimt.backends.huggingface import HuggingFaceBackend
from mmsimt.backends.prediction import Prediction
from mmsimt.models.hub.runners import Context
from mmsimt.models.hub.whisper import Heard

RESTING, LOOK_BACK = 3, 25  # frames


@dataclass(eq=False)
class Sound(Source):
    """Its pieces are the numbers of its frames."""

    heard: Heard = field(kw_only=True)
    peaks: dict[int, int] = field(default_factory=dict, kw_only=True)  # by target position: the frame attended to

    def hear(self, samples: np.ndarray, final: bool = False) -> None:
        self.heard = Heard(np.concatenate([self.heard.samples, samples]), self.heard.earlier)
        self.extend([[frame] for frame in range(len(self.unit_ends), len(self.heard))], final)


class WhisperBackend(HuggingFaceBackend):
    """A row has always read all the audio that has arrived."""

    def context(self, source: Source, read: int, written: Sequence[int], closed: bool = False) -> Context:
        target = tuple(piece for piece in written if piece != self.tokenizer.word_end)
        return Context(cast(Any, cast(Sound, source).heard), closed or source.final, target)

    def predict(self, rows: Sequence[Row], behind: int = 0, closed: bool = False) -> Prediction:
        prediction = super().predict(rows, behind, closed)
        attention = prediction.extras["attention"]
        # Its heads also rest on the first frames, so a look far behind the last piece says nothing.
        last = self.tensor([cast(Sound, row.source).peaks.get(len(row.pieces) - 1, 0) for row in rows])
        first = (last - LOOK_BACK).clamp(min=RESTING)
        attention *= (torch.arange(attention.shape[2], device=self.device) >= first[:, None])[:, None]
        # Where Whisper would stop, the audio may have stopped in the middle of the word.
        stops = (prediction.pieces == self.tokenizer.word_end) & (prediction.extras["ending"] > np.log(0.5))
        attention[:, :, -1].masked_fill_(stops[:, None], 1)
        for row, peak in zip(rows, attention[:, 0].argmax(1).tolist(), strict=True):
            cast(Sound, row.source).peaks[len(row.pieces)] = peak
        return prediction
