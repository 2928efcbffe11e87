"""Which backend runs a model."""

import logging
import os
from typing import TYPE_CHECKING

import torch

from mmsimt.backends.base import Backend
from mmsimt.backends.exported import ExportedBackend
from mmsimt.backends.native import NativeBackend
from mmsimt.models.model import Model
from mmsimt.models.transformer import Transformer
from mmsimt_common.errors import UserError, unknown

if TYPE_CHECKING:
    from mmsimt.backends.graphs import Graph

log = logging.getLogger(__name__)

LEAST_EXPORTED = 200  # sentences, in all that a translator has been asked for
MOST_EXPORTED = 250_000_000  # parameters; a graph may have 2 GB, and a larger model's time is all in its products


def backend_for(model: Model) -> Backend:
    """A new one, which runs the model's own modules. So their weights may still change."""
    if model.card.pretrained:
        from mmsimt.backends.huggingface import HuggingFaceBackend  # transformers is slow to import

        return HuggingFaceBackend(model)
    return (model.network.backend or NativeBackend)(model)


class FastestBackend:
    """Makes backends for a finished model. Where it can be exported, they share its graphs."""

    def __init__(self, model: Model) -> None:
        wanted = os.environ.get("MMSIMT_BACKEND") or "auto"
        if wanted not in ("auto", "torch"):
            raise unknown("MMSIMT_BACKEND", wanted, ("auto", "torch"))
        self._model, self._int8 = model, model.precision == "int8"
        if self._int8 and not _can_be_exported(model):
            raise UserError("int8 is for mmsimt's own Transformer, on a CPU and without plug-ins")
        self._exports = self._int8 or (wanted == "auto" and _can_be_exported(model))
        self._graphs: dict[int, dict[str, Graph]] = {}  # by the count of threads
        self._sentences = 0.0

    def make(self, sentences: float) -> Backend:
        """A few sentences are done sooner in torch than the graphs are opened."""
        self._sentences += sentences
        on_cpu = self._model.network.device.type == "cpu"
        if self._exports and on_cpu and (self._int8 or self._sentences >= LEAST_EXPORTED):
            try:
                return ExportedBackend(self._model, self._load())
            except (ImportError, OSError, RuntimeError) as error:
                if self._int8:
                    raise UserError(f"The model could not be exported, which int8 needs: {error}") from error
                log.warning("The model could not be exported, so it decodes more slowly: %.200s", error)
                self._exports = False
        return backend_for(self._model)

    def _load(self) -> dict[str, "Graph"]:
        from mmsimt.backends.graphs import load_graphs  # onnx is slow to import

        if (threads := torch.get_num_threads()) not in self._graphs:
            self._graphs = {threads: load_graphs(self._model)}
        return self._graphs[threads]


def _can_be_exported(model: Model) -> bool:
    """A stored graph would not notice a change to a plug-in's code."""
    network = model.network
    return (
        type(network) is Transformer
        and network.device.type == "cpu"
        and type(network.fusion).__module__.startswith("mmsimt.")
        and sum(parameter.numel() for parameter in network.parameters()) <= MOST_EXPORTED
    )
