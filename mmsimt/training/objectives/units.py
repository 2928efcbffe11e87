"""The meaningful-unit classifier of Zhang et al. (2020), trained on labels that the translator gives."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from mmsimt.config.schema import TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.models.layers import prefix_mask
from mmsimt.models.model import Model
from mmsimt.policies.rules import Consecutive
from mmsimt.training.objectives.base import Objective
from mmsimt.training.objectives.reinforce import roll_out


class UnitObjective(Objective):
    trains_head = "units"
    default_policy = "meaningful-unit"
    fixed_batches = True

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__(model, config)
        self._labels: dict[tuple[int, ...], Tensor] = {}

    def forward(self, batch: Batch) -> Tensor:
        if batch.pairs not in self._labels:
            self._labels[batch.pairs] = self._label(batch)
        tagger = self.network.eval().heads["units"].train()
        with torch.autocast(self.network.device.type, enabled=False):
            logits = tagger(self.network.embed_source(batch.source)).gather(1, batch.visible - 1)
        undecided = prefix_mask(batch.source_lengths - 1, logits.shape[1])  # the last word always ends a unit
        return F.binary_cross_entropy_with_logits(logits, self._labels[batch.pairs], undecided.float(), reduction="sum")

    @torch.no_grad()
    def _label(self, batch: Batch) -> Tensor:
        network = self.network
        wholes = [hypothesis.pieces for hypothesis in roll_out(self.model, batch, Consecutive())]
        started = [torch.tensor([batch.output.start, *pieces]) for pieces in wholes]
        previous = pad_sequence(started, batch_first=True).to(network.device)
        weight, _ = batch.output_layer(network.output_weight)
        image = network.see(batch.regions, batch.region_counts)
        guesses = []
        for visible in batch.visible.split(1, dim=1):
            closed = F.pad(batch.source, (0, 1)).scatter(1, visible, self.model.vocabularies.source.end)
            states = network.path_states(
                network.encode(closed, image), image, previous, (visible + 1).expand_as(previous)
            )
            guesses.append(F.linear(network.readout(states), weight).argmax(-1))
        best = torch.stack(guesses, 1).cpu().numpy()
        best = best if batch.output.pieces is None else batch.output.pieces[best]
        stops = set(self.model.vocabularies.target.stops)
        labels = [find_units(own, whole, stops) for own, whole in zip(best.tolist(), wholes, strict=True)]
        return torch.tensor(labels, dtype=torch.float32, device=network.device)


def find_units(guesses: list[list[int]], whole: list[int], stops: set[int]) -> list[bool]:
    """Whether each source prefix ends a unit: its translation, going on from the last unit's, is a longer prefix of
    the whole sentence's. `guesses[i][j]` is the best piece after `whole[:j]` when the source ends with word i.
    """
    labels, written = [], 0
    for row in guesses:
        end = written
        while end < len(whole) and row[end] == whole[end] and row[end] not in stops:
            end += 1
        labels.append(end > written and row[end] in stops)
        written = end if labels[-1] else written
    return labels
