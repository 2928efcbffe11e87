"""Policies that ask a trained head."""

import functools

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmsimt.config.schema import Positive
from mmsimt.lattice import poisson_log_tail
from mmsimt.models.heads import HIDDEN
from mmsimt.policies.base import Policy, Step
from mmsimt.policies.rules import Probability


class Gsimt(Policy):
    """Miao et al. (2021): writes when the action head's probability passes the threshold."""

    needs_head = "action"

    threshold: Probability = 0.5
    zeta: float | None = None  # the paper's test-only prior on reading; smaller lowers the lag
    rate: Positive = 3.0

    def write(self, step: Step) -> Tensor:
        if self.zeta is None:
            return step.write_logits() > _logit(self.threshold)
        diagonal = (step.position + 1).double() * step.length_ratio
        distance = torch.floor(step.read + 1 - diagonal - self.zeta + 0.5).clamp(-1, 10_000).long()
        return torch.sigmoid(-step.write_logits()) * poisson_log_tail(distance, self.rate).exp() < 1 - self.threshold


@functools.lru_cache(maxsize=1000)
def _logit(probability: float) -> float:
    return torch.tensor(probability, dtype=torch.float64).logit().item()


class Reinforced(Policy):
    """Gu et al. (2017): a recurrent agent decides."""

    needs_head = "agent"

    threshold: Probability = 0.5

    def write(self, step: Step) -> Tensor:
        prediction = step.prediction
        observed = torch.cat([prediction.states, step.network.target_embedding(prediction.pieces)], dim=1)
        start = observed.new_zeros(HIDDEN)
        hidden = torch.stack([notes.get("hidden", start) for notes in step.notes])
        logits, states = step.network.heads["agent"](observed[:, None], hidden)
        for notes, state in zip(step.notes, states[:, 0], strict=True):
            notes["hidden"] = state
        return self.decide(step, observed, logits[:, 0].sigmoid())

    def decide(self, step: Step, observed: Tensor, writing: Tensor) -> Tensor:
        return writing > self.threshold


class MeaningfulUnit(Policy):
    """Zhang et al. (2020): when a classifier finds that a unit of meaning has ended, translates all that was read.

    The prefix is translated as if it were a sentence, up to the point where that sentence would end.
    """

    needs_head = "units"

    threshold: Probability = 0.5

    def write(self, step: Step) -> Tensor:
        prefixes = [torch.tensor(pieces) for pieces in step.source_pieces()]
        padded = pad_sequence(prefixes, batch_first=True).to(step.read.device)
        logits = step.network.heads["units"](step.network.embed_source(padded))
        last = step.read.new_tensor([len(prefix) - 1 for prefix in prefixes])
        complete = logits.gather(1, last[:, None])[:, 0].sigmoid() > self.threshold
        if not complete.any():
            return complete
        step.prediction = step.predict_closed()
        return complete & ~torch.isin(step.prediction.pieces, last.new_tensor(step.vocabularies.target.stops))
