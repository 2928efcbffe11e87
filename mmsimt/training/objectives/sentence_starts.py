"""The segmenter's objective: find the sentence starts in source sentences that are joined without punctuation."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.config.schema import TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.decoding.segmenter import as_spoken, outer_pieces
from mmsimt.models.heads import REACH
from mmsimt.models.model import Model
from mmsimt.training.objectives.base import Objective

TAIL_SHARE = 0.3  # of rows, which begin inside another sentence, as the tagger does after a mistake


class SentenceStartObjective(Objective):
    """A row is one sentence and the first words of another.

    A batch's sentences are of one length, so from longer rows the tagger would learn to count words.
    """

    trains_head = "segmenter"
    translators = ("own", "pretrained")

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        # Validation translates whole sentences, so its BLEU cannot tell one segmenter from another.
        super().__init__(model, config.model_copy(update={"keep": "last", "patience": None}))

    def forward(self, batch: Batch) -> Tensor:
        pieces, starts, real = (torch.from_numpy(array).to(batch.source.device) for array in self._rows(batch))
        logits, _ = self.network.heads["segmenter"](self.network.embed_source(pieces))
        began = F.pad(starts, (REACH - 1, 0)).unfold(1, REACH, 1).flip(2)
        return F.binary_cross_entropy_with_logits(logits.float(), began, real[..., None], reduction="sum")

    def _rows(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pieces [rows, words, 2], and two [rows, words] flags: a sentence begins here; this is not padding."""
        vocabulary = self.model.vocabularies.source
        sentences = [
            [outer_pieces(vocabulary, word) for word in as_spoken(vocabulary.decode(row).split())]
            for row in batch.source.tolist()
        ]
        count, longest = len(sentences), 2 * max(map(len, sentences)) + REACH
        pieces = np.zeros((count, longest, 2), np.int64)
        starts, real = np.zeros((2, count, longest), np.float32)
        neighbours, draws = torch.randint(count, (count, 2)).tolist(), torch.rand(count).tolist()
        for row, (sentence, (before, after), draw) in enumerate(zip(sentences, neighbours, draws, strict=True)):
            tail = sentences[before][int(draw / TAIL_SHARE * len(sentences[before])) :]
            words = tail + sentence + sentences[after][:REACH]
            pieces[row, : len(words)] = np.reshape(words, (-1, 2))
            real[row, : len(words)] = 1
            starts[row, [len(tail), len(tail) + len(sentence)]] = 1
        starts[:, 0] = 0  # the first word is never asked about
        used = max(1, int(real.sum(1).max()))
        return pieces[:, :used], starts[:, :used], real[:, :used]
