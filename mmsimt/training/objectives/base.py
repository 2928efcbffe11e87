"""What the training loop asks of an objective."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmsimt.config.options import HasOptions, validate
from mmsimt.config.schema import TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.lattice import weighted_nll
from mmsimt.models.fusions import Fusion
from mmsimt.models.heads import Head
from mmsimt.models.model import Model
from mmsimt.policies import Policy


class Objective(HasOptions, nn.Module):
    """Called on a batch, gives the loss summed over it. The loop divides by the target pieces of the whole update.

    Parameters and buffers of its own are trained and checkpointed with the network's.
    """

    trains_head: ClassVar[str | type[Head] | None] = None  # that it adds, and trains with the translator frozen
    translators: ClassVar[tuple[str, ...]] = ("own",)  # that it can work on: also "pretrained"
    needs_architecture: ClassVar[str | None] = None  # this one, or one that extends it
    needs_any_cell: ClassVar[bool] = False  # it scores cells of the lattice that lie on no one path
    needs_added_fusion: ClassVar[bool] = False  # it has nothing else to train
    default_policy: str | type[Policy] | None = None  # None keeps that of the model that it starts from
    fixed_batches = False  # the same pairs stay together in every epoch, so that work on a batch can be kept
    cache: Path | None = None  # a folder of the run's, for such work

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__()
        self.model = model
        self.network = network = model.network
        self.config = config
        self.options = validate(self.Options, config.options, "training.options")
        if self.freezes_translator(config):
            network.requires_grad_(False)
        network.heads.requires_grad_(False)  # inherited heads stay as they are
        if network.fusion.added_later:
            network.fusion.requires_grad_(False)
        if self.trains_head:
            network.add_head(self.trains_head, config.head_options).requires_grad_()

    @classmethod
    def freezes_translator(cls, config: TrainingConfig) -> bool:
        return cls.trains_head is not None

    @classmethod
    def fits(cls, fusion: type[Fusion], config: TrainingConfig) -> bool:
        """Whether it trains this fusion, which is one that is added to a finished translator."""
        return False

    @classmethod
    def uses(cls, fusion: type[Fusion], config: TrainingConfig) -> bool:
        """Whether its batches need pictures for such a fusion."""
        return cls.fits(fusion, config)

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def states(self, batch: Batch, reads: Tensor) -> Tensor:
        """[batch, target pieces, width]: S(i,j), where `reads` gives the source units read before each piece."""
        network = self.network
        image = network.see(batch.regions, batch.region_counts)
        memory = network.encode(batch.source, image)
        return network.path_states(memory, image, batch.previous, batch.visible.gather(1, reads - 1))

    def logits(self, states: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """For each piece that is not padding, the language's logits, and the target's place among them."""
        weight, target = batch.output_layer(self.network.output_weight)
        return F.linear(self.network.readout(batch.unpadded(states)), weight).float(), batch.unpadded(target)

    def nll(self, states: Callable[[], Tensor], batch: Batch) -> Tensor:
        """The smoothed loss of the target. Each call of `states` gives one per target piece, under fresh dropout."""
        config = self.config
        passes = 2 if config.consistency else 1
        vectors = [self.network.readout(batch.unpadded(states())) for _ in range(passes)]
        weight, target = batch.output_layer(self.network.output_weight)
        twins, targets = torch.stack(vectors, 1).flatten(0, 1), batch.unpadded(target).repeat_interleave(passes)
        loss = weighted_nll(twins, weight, targets, None, config.label_smoothing, config.consistency)
        return loss / passes

    def own_state(self) -> dict[str, Any]:
        """Its state, without the network's."""
        return {name: value for name, value in self.state_dict().items() if not name.startswith("network.")}

    def load_own_state(self, state: dict[str, Any]) -> None:
        self.load_state_dict(state | self.network.state_dict(prefix="network."))
