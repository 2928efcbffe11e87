"""The best few pieces of each cell: what a word prior reranks, and what `lattice.score: agreement` judges."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.backends.prediction import best_places
from mmsimt.data.batching import Batch
from mmsimt.data.subwords import Subwords
from mmsimt.models.fusions import Fusion
from mmsimt.models.fusions.prior import WordPrior
from mmsimt.models.layers import Memory, prefix_mask
from mmsimt.models.network import Network

CELLS_AT_ONCE = {"cpu": 512, "cuda": 16_384}
GATE_LAG = 2  # units read less units written, up to which a word prior's gate learns at every cell
REGRET_NATS = 5.0  # under `agreement`, for writing a piece that the whole sentence would surely not have given


class Verdict(NamedTuple):
    """On each cell, once the picture has had its say."""

    write_logits: Tensor
    gains: Tensor  # what the picture adds to the target's log-probability
    agreement: Tensor  # in nats: the less, the less the whole sentence likes the piece that would be written

    def gate_loss(self, lag: Tensor) -> Tensor:
        """A low threshold writes at cells that the posterior seldom visits, so the gate learns at those too."""
        return -(self.gains * (lag.abs() <= GATE_LAG)).sum()


class Shortlist(NamedTuple):
    log_probs: Tensor  # [cells, candidates], the best first
    is_target: Tensor
    regret: Tensor  # how much less likely than its own best piece the whole sentence makes each
    lifts: Tensor | None = None
    fit: Tensor | None = None  # [cells, 1]

    def with_evidence(
        self, prior: WordPrior, image: Memory, pieces: Tensor, target: Tensor, row: Tensor, pad: int
    ) -> "Shortlist":
        """`pieces` are the candidates' ids, and `row` is each cell's place in the flattened `target`."""
        sentence, position = row // target.shape[1], row % target.shape[1]
        written = target[sentence].where(prefix_mask(position, target.shape[1]), pad)
        lifts, fit = prior.evidence(image, sentence, pieces, written)
        return self._replace(lifts=lifts, fit=fit)

    def judge(self, fusion: Fusion, write_logits: Tensor) -> Verdict:
        revised, gains = self.log_probs, torch.zeros_like(self.log_probs[:, 0])
        if isinstance(fusion, WordPrior) and self.lifts is not None and self.fit is not None:
            change, eagerness = fusion.weigh(revised, write_logits.detach().float(), self.lifts, self.fit)
            revised, write_logits, gains = revised + change, write_logits + eagerness, (change * self.is_target).sum(1)
        return Verdict(write_logits, gains, -REGRET_NATS * self.regret.gather(1, revised.argmax(1, keepdim=True))[:, 0])


def make_shortlist(
    network: Network, image: Memory, batch: Batch, states: Tensor, whole_states: Tensor, row: Tensor
) -> tuple[Tensor, Shortlist]:
    """Also gives the target's log-probability at each cell.

    `whole_states` have read everything, one for each place of the flattened target. `row` is each cell's place there.
    """
    weight, target = batch.output_layer(network.output_weight)
    prior = network.fusion if isinstance(network.fusion, WordPrior) and image else None
    count, step = min(prior.candidates if prior else 2, len(weight)), CELLS_AT_ONCE.get(states.device.type, 512)
    wanted, parts = target.flatten()[row, None], []
    for own, piece in zip(states.split(step), wanted.split(step), strict=True):
        every = F.linear(network.readout(own), weight).float().log_softmax(1)
        parts.append((every.gather(1, piece), *(every.topk(count) if prior else _best_two(every))))
    log_probs, best, places = (torch.cat(part) for part in zip(*parts, strict=True))
    whole = F.linear(network.readout(whole_states), weight).float().softmax(1)
    shortlist = Shortlist(best, places == wanted, whole.amax(1)[row, None] - whole[row[:, None], places])
    if prior:
        ids = batch.output.pieces
        pieces = places if ids is None else torch.from_numpy(ids).to(places.device)[places]
        shortlist = shortlist.with_evidence(prior, image, pieces, batch.target, row, Subwords.pad)
    return log_probs[:, 0], shortlist


def _best_two(scores: Tensor) -> tuple[Tensor, Tensor]:
    """`topk(2)` in two vectorised passes, which `topk` is not on a CPU."""
    first = best_places(scores)[:, None]
    second = best_places(scores.scatter(1, first, -torch.inf))[:, None]
    places = torch.cat([first, second], dim=1)
    return scores.gather(1, places), places
