"""A trained model: its network, its vocabularies and the card that describes it; and the folder that holds them."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from mmsimt.config.folders import CARD, find_model, read_versioned
from mmsimt.config.loading import validate
from mmsimt.config.schema import Head, ModelConfig, Section, Unit
from mmsimt.data.corpus import Vocabularies
from mmsimt.data.subwords import Vocabulary
from mmsimt.models.gru import ConditionalGru
from mmsimt.models.heads import add_head
from mmsimt.models.network import Network
from mmsimt.models.transformer import Transformer
from mmsimt_features.errors import UserError
from mmsimt_features.files import replacing, write_text
from mmsimt_features.store import DetectorRecord

FORMAT = 1


class Card(Section):
    format: int = FORMAT
    source: str
    target: str
    tokenized: bool
    unit: Unit
    model: ModelConfig
    heads: tuple[Head, ...] = ()
    policy: str
    length_ratio: float  # source units per target piece in the training text
    detector: DetectorRecord | None = None


@dataclass
class Model:
    card: Card
    vocabularies: Vocabularies
    network: Network
    casing: dict[str, str] = field(default_factory=dict)  # lower-case token -> its usual form

    @classmethod
    def create(cls, card: Card, vocabularies: Vocabularies) -> "Model":
        """With random weights."""
        kind = Transformer if card.model.architecture == "transformer" else ConditionalGru
        sizes = len(vocabularies.source), len(vocabularies.target)
        joint = vocabularies.source.proto == vocabularies.target.proto
        network = kind(card.model, sizes, joint, card.detector.width if card.detector else 0)
        for head in card.heads:
            add_head(network, head)
        return cls(card, vocabularies, network)

    @classmethod
    def load(cls, name: str | Path) -> "Model":
        """`name` is a model folder, a run folder or a shipped name. Nothing in it is run as code."""
        folder = find_model(name)
        card = validate(Card, read_versioned(folder / CARD, FORMAT), str(folder / CARD))
        try:
            path = folder / "source.spm"
            source = Vocabulary(path.read_bytes())
            path = folder / "target.spm"
            target = source if path.read_bytes() == source.proto else Vocabulary(path.read_bytes())
            model = cls.create(card, Vocabularies(source, target))
            path = folder / "casing.json"
            model.casing = dict(json.loads(path.read_bytes()))
            path = folder / "weights.safetensors"
            model.network.load_state_dict(safetensors.torch.load_file(path))
        except (OSError, RuntimeError, ValueError, TypeError, safetensors.SafetensorError) as error:
            raise UserError(f"{path} is missing, damaged or from another model ({str(error)[:200]})") from error
        model.network.eval()
        return model

    def save(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        """The card goes last, so a folder that has one is whole."""
        weights = {name: tensor.to("cpu", dtype) for name, tensor in self.network.state_dict().items()}
        contents: dict[str, Any] = {
            "source.spm": self.vocabularies.source.proto,
            "target.spm": self.vocabularies.target.proto,
            "casing.json": json.dumps(self.casing, ensure_ascii=False, separators=(",", ":")).encode(),
            "weights.safetensors": safetensors.torch.save(weights),
        }
        for name, content in contents.items():
            with replacing(folder / name) as partial:
                partial.write_bytes(content)
        card = self.card.model_copy(update={"heads": tuple(self.network.heads)})
        write_text(folder / CARD, card.model_dump_json(indent=2) + "\n")

    def digest(self) -> str:
        """Identifies the weights, as float16 so that an exported model keeps its original's."""
        digest = hashlib.sha256()
        for _, tensor in sorted(self.network.state_dict().items()):
            digest.update(tensor.to("cpu", torch.float16).numpy().tobytes())
        return digest.hexdigest()[:12]

    def check_detector(self, detector: DetectorRecord, path: Path) -> None:
        """Precision may differ: it follows the machine that extracts, and only rounds the same features."""
        own = self.card.detector
        if own is None:
            return
        theirs, ours = (replace(each, settings=each.settings | {"precision": None}) for each in (detector, own))
        if theirs != ours:
            raise UserError(f"{path} has features of {detector}, but the model was trained on those of {own}")
