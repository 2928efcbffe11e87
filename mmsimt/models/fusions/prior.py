"""A fusion that the translator never sees, so it cannot use a picture as the key to a training sentence.

A predictor says which target pieces the picture makes likelier. A gate says, at each step, how far to trust it.
"""

import torch
from torch import Tensor, nn

from mmsimt.config.schema import ModelConfig
from mmsimt.models.fusions.base import Fusion, Reranking
from mmsimt.models.fusions.reader import PiecePredictor
from mmsimt.models.layers import Memory

GATE = 16
DOUBT = 0.15  # the least that a picture leaves of a piece's odds, since it shows things that go unsaid


class WordPrior(Fusion):
    """Shifts probability among the best next pieces, and leaves their sum as it is."""

    added_later = True
    candidates = 16

    def __init__(self, config: ModelConfig, feature_width: int, pieces: int) -> None:
        super().__init__(config, feature_width, pieces)
        self.predictor = PiecePredictor(feature_width, pieces)
        # Both see only a few numbers. From the translator's state they would learn the sentences.
        self.gate = nn.Sequential(nn.Linear(4, GATE), nn.ReLU(), nn.Linear(GATE, 1))
        self.eagerness = nn.Sequential(nn.Linear(6, GATE), nn.ReLU(), nn.Linear(GATE, 1))
        nn.init.zeros_(self.eagerness.get_parameter("2.weight"))
        nn.init.zeros_(self.eagerness.get_parameter("2.bias"))

    def unfreeze(self) -> None:
        """The predictor is fitted apart, and stays as it is."""
        self.requires_grad_().predictor.requires_grad_(False)

    def see(self, regions: Tensor, counts: Tensor) -> Memory:
        """A piece's lift is the logarithm of how many times likelier the picture makes it."""
        logits = self.predictor.eval()(self.predictor.standardize(regions), counts).float()
        lift = torch.log(DOUBT + (1 - DOUBT) * logits.sigmoid() / self.predictor.usual.sigmoid())
        return {"lift": (lift * (counts > 0)[:, None])[:, None]}

    def rerank(self, scores: Tensor, pieces: Tensor, written: Tensor, writing: Tensor, image: Memory) -> Reranking:
        rows = torch.arange(len(pieces), device=pieces.device)
        return self.weigh(scores, writing, *self.evidence(image, rows, pieces, written))

    def evidence(self, image: Memory, rows: Tensor, pieces: Tensor, written: Tensor) -> tuple[Tensor, Tensor]:
        """The lift of each candidate that has not been written yet, and how well what was written fits the picture."""
        lift = image["lift"][:, 0]
        fresh = (pieces[:, :, None] != written[:, None]).all(2)
        return lift[rows[:, None], pieces] * fresh, lift[rows[:, None], written].sum(1, keepdim=True)

    def weigh(self, scores: Tensor, writing: Tensor, lifts: Tensor, fit: Tensor) -> Reranking:
        """The more the picture adds to the best piece's share, the more eagerly it is written."""
        shares = scores.softmax(1)
        numbers = torch.cat([shares[:, :2], writing.sigmoid()[:, None], (fit / 4).tanh()], dim=1)
        change = 2 * self.gate(numbers).float().sigmoid() * lifts
        weighted = shares * change.exp()
        total = weighted.sum(1, keepdim=True)
        best, winner = (weighted / total).detach().max(1, keepdim=True)
        surer = 2 * (best - shares[:, :1])
        eagerness = surer + self.eagerness(torch.cat([numbers, 2 * surer, lifts.gather(1, winner) / 2], dim=1))
        return Reranking(change - total.log(), eagerness[:, 0] * lifts.any(1))
