"""Teaches an added fusion to guess, from a prefix and the picture, the piece that the whole sentence will give."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from mmsimt.config.schema import TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.models.fusions import Fusion
from mmsimt.training.objectives.base import Objective


class AnticipationObjective(Objective):
    """Part of the target is the frozen translator's own view of the whole sentence, which no picture should upset."""

    needs_added_fusion = True
    default_policy = "wait-k:k=1"

    class Options(Objective.Options):
        lags: tuple[int, ...] = Field((-1, 0, 0, 1, 1, 1, 2, 2, 3, 6), min_length=1)  # each sentence draws its k
        reference_share: float = Field(0.6, ge=0, le=1)  # for what only the picture can tell

    @classmethod
    def freezes_translator(cls, config: TrainingConfig) -> bool:
        return True

    @classmethod
    def fits(cls, fusion: type[Fusion], config: TrainingConfig) -> bool:
        return not fusion.candidates

    def forward(self, batch: Batch) -> Tensor:
        network = self.network.eval()
        network.fusion.train()
        image = network.see(batch.regions, batch.region_counts)
        memory, previous = network.encode(batch.source, image), batch.previous
        lags = torch.tensor(self.options.lags)[torch.randint(len(self.options.lags), (len(previous),))]
        visible = batch.visible.gather(1, batch.wait_k_reads(lags.to(previous.device)) - 1)
        with torch.no_grad():
            query = network.query(previous, None)
            plain = (
                memory if type(network.fusion).into_source is Fusion.into_source else network.encode(batch.source, {})
            )
            whole, target = self.logits(
                network.join(plain, {}, query, batch.visible[:, -1:].expand_as(previous)), batch
            )
            wanted = whole.softmax(1).mul_(1 - self.options.reference_share)
            wanted[torch.arange(len(target), device=target.device), target] += self.options.reference_share
        logits, _ = self.logits(network.join(memory, image, query, visible), batch)
        return F.cross_entropy(logits, wanted, reduction="sum")
