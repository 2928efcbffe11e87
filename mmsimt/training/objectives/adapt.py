"""GSiMT's policy for a pretrained translator, learned from source text alone.

A sentence's target is the translator's own translation of the whole of it, and a cell is scored as under
`lattice.score: agreement`.
"""

from typing import TYPE_CHECKING, cast

import safetensors.torch
from pydantic import NonNegativeFloat
from torch import Tensor

from mmsimt.backends import backend_for
from mmsimt.config.schema import TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.lattice import log_likelihood
from mmsimt.models.fusions import Fusion
from mmsimt.models.fusions.prior import WordPrior
from mmsimt.models.model import Model
from mmsimt.policies.rules import Consecutive
from mmsimt.training.objectives.base import Objective
from mmsimt.training.objectives.prefixes import PrefixCells, score_prefixes
from mmsimt.training.objectives.reinforce import roll_out
from mmsimt_common.devices import release_memory
from mmsimt_common.files import digest, replacing

if TYPE_CHECKING:
    from mmsimt.backends.huggingface import HuggingFaceBackend


class AdaptObjective(Objective):
    trains_head = "action"
    default_policy = "gsimt"
    translators = ("pretrained",)
    fixed_batches = True

    class Options(Objective.Options):
        lag_cost: NonNegativeFloat = 0.2  # nats for each word of each word's lag
        band: tuple[float, float] = (-2.0, 8.5)  # the least and the most lag of a scored cell

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__(model, config)
        self._name = [model.vocabularies.source.stored.decode(), self.options.band, self.network.fusion.candidates]

    @classmethod
    def fits(cls, fusion: type[Fusion], config: TrainingConfig) -> bool:
        return issubclass(fusion, WordPrior)

    def forward(self, batch: Batch) -> Tensor:
        cells = self._cells(batch)
        verdict = cells.judge(self.model, self.network.see(batch.regions, batch.region_counts))
        lattice = cells.lattice(verdict.agreement, verdict.write_logits, self.options.lag_cost)
        return verdict.gate_loss(cells.lag) - log_likelihood(*lattice).sum()

    def _cells(self, batch: Batch) -> PrefixCells:
        """They are nearly all of the work, so they are kept on disk, for later epochs and for a resumed run."""
        path = self.cache and self.cache / f"cells-{digest([self._name, batch.source.tolist()])}.safetensors"
        if path and path.exists():
            return PrefixCells(**safetensors.torch.load_file(path, str(self.network.device)))
        own = roll_out(self.model, batch, Consecutive())
        targets = [[*each.pieces, self.model.vocabularies.target.end] for each in own]
        backend = cast("HuggingFaceBackend", backend_for(self.model))
        cells = score_prefixes(backend, [each.source for each in own], targets, self.options.band)
        release_memory()
        if path:
            with replacing(path) as partial:
                safetensors.torch.save_file(cells._asdict(), partial)
        return cells
