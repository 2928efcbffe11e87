"""Vision Transformers. The first region is the whole picture's embedding, and the others a grid over its patches."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from mmsimt_common.errors import UserError
from mmsimt_common.hub import loading
from mmsimt_features.detectors.base import Setup
from mmsimt_features.detectors.hub import load_pretrained
from mmsimt_features.detectors.network import IMAGENET_MEAN, IMAGENET_STD, NetworkDetector, normalise
from mmsimt_features.detectors.spec import Spec
from mmsimt_features.store import Regions

CAPTIONS_AT_ONCE = {"cpu": 16, "cuda": 512}


class Encoder(NetworkDetector):
    model_class: str
    kinds: tuple[str, ...]
    mean, std = IMAGENET_MEAN, IMAGENET_STD
    batch_pixels = 250_000

    def __init__(self, spec: Spec, setup: Setup) -> None:
        super().__init__(setup)
        self.name = spec.model
        self.network, weights = load_pretrained(getattr(transformers, self.model_class), spec.model, self.kinds)
        config = self.network.config
        self.size = setup.size or self.default_size(config)
        self.patches = self.size // config.patch_size  # along a side
        if not self.patches:
            raise UserError(f"size {self.size}: {spec.model} needs at least one patch of {config.patch_size} pixels")
        cells = min(self.patches, math.isqrt(setup.regions - 1))
        self.cells = cells if cells > 1 else 0  # one cell would only repeat the whole
        self.max_regions = 1 + self.cells**2
        self.speed_up(self.network)
        self.network.to(self.device)
        self.record = self.describe(spec, weights, self.width(config))

    def default_size(self, config: Any) -> int:
        return config.image_size

    def width(self, config: Any) -> int:
        return config.hidden_size

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings [batch, width], and the tokens [batch, tokens, width], of which the last are the patches."""
        output = self.network(pixels, interpolate_pos_encoding=True)
        return output.pooler_output, output.last_hidden_state

    def prepare(self, image: Image.Image) -> np.ndarray:
        """Squashed, not cropped, so that nothing at the picture's edge is lost."""
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.BICUBIC))

    def forward(self, pixels: Tensor) -> list[Regions]:
        with self.autocast():
            embeddings, tokens = self.encode(normalise(pixels, self.mean, self.std))
        patches = tokens[:, -(self.patches**2) :].float().mT.unflatten(2, (self.patches, self.patches))
        grids = F.adaptive_avg_pool2d(patches, self.cells).cpu().numpy()
        return list(map(Regions.from_tokens, embeddings.float().cpu().numpy()[:, None], grids))


class Dinov2(Encoder):
    model_class = "AutoModel"
    kinds = ("dinov2", "dinov2_with_registers")

    def default_size(self, config: Any) -> int:
        return 224  # as its processor has it; the config gives the largest size that it was trained at

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(pixels)
        return output.pooler_output, output.last_hidden_state


class CaptionEncoder(Encoder):
    """Has a second tower, which puts a caption near the pictures that it describes."""

    text_class: str
    text_output: str
    padding: str

    @cached_property
    def _text_tower(self) -> tuple[Any, Any]:
        tower, _ = load_pretrained(getattr(transformers, self.text_class), self.name, self.kinds[:1])
        self.speed_up(tower)
        with loading(self.name):
            return transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False), tower.to(self.device)

    def embed_captions(self, captions: Sequence[str]) -> Iterator[np.ndarray]:
        tokenizer, tower = self._text_tower
        step, longest = CAPTIONS_AT_ONCE.get(self.device.type, 16), tower.config.max_position_embeddings
        for start in range(0, len(captions), step):
            texts = list(captions[start : start + step])
            pieces = tokenizer(texts, padding=self.padding, truncation=True, max_length=longest, return_tensors="pt")
            with torch.inference_mode(), self.autocast():
                embeddings = getattr(tower(pieces["input_ids"].to(self.device)), self.text_output)
            yield embeddings.float().cpu().numpy()


class Siglip(CaptionEncoder):
    model_class, text_class, text_output = "SiglipVisionModel", "SiglipTextModel", "pooler_output"
    kinds = ("siglip", "siglip_vision_model")
    mean = std = (0.5, 0.5, 0.5)
    padding = "max_length"  # it reads the last position, and was trained without a mask


class Clip(CaptionEncoder):
    model_class, text_class, text_output = "CLIPVisionModelWithProjection", "CLIPTextModelWithProjection", "text_embeds"
    kinds = ("clip", "clip_vision_model")
    mean, std = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
    padding = "longest"

    def width(self, config: Any) -> int:
        return config.projection_dim

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(pixels, interpolate_pos_encoding=True)
        patches = self.network.vision_model.post_layernorm(output.last_hidden_state)
        return output.image_embeds, self.network.visual_projection(patches)
