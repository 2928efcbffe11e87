"""What the neural detectors share: device, precision, input scaling and a faster backbone."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from mmsimt_common.devices import choose_device, fast_half
from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum
from mmsimt_features.detectors.base import Detector, Setup
from mmsimt_features.detectors.onednn import use_onednn
from mmsimt_features.detectors.spec import Spec
from mmsimt_features.record import DetectorRecord
from mmsimt_features.store import Regions

GPU_BATCH_PIXELS = 8_000_000
STRIDE = 32
LONGEST_SIDE = 1333 / 800  # times the shorter one, as COCO detectors are trained
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class NetworkDetector(Detector):
    size: int

    def __init__(self, setup: Setup) -> None:
        self.device = choose_device(setup.device)
        self.max_regions = setup.regions
        on_gpu = self.device.type == "cuda"
        fast = ["float32", *["float16"] * on_gpu, *["bfloat16"] * fast_half(self.device)]
        self.precision = setup.precision or fast[-1]
        self.dtype = getattr(torch, self.precision if setup.exact_precision or self.precision in fast else "float32")
        if on_gpu:
            self.batch_pixels = GPU_BATCH_PIXELS

    @abstractmethod
    def forward(self, pixels: Tensor) -> list[Regions]:
        """`pixels` is RGB from 0 to 255 in float32, [batch, 3, height, width], on the device."""

    def describe(self, spec: Spec, weights: Sequence[Path], width: int, **settings: Any) -> DetectorRecord:
        common = {"size": self.size, "regions": self.max_regions, "precision": self.precision}
        return DetectorRecord(str(spec), "sha256:" + "+".join(map(checksum, weights)), common | settings, width)

    def prepare(self, image: Image.Image) -> np.ndarray:
        """The shorter side becomes `size`. Both are rounded to the network's stride, so that few shapes remain."""
        scale = self.size * min(1 / min(image.size), LONGEST_SIDE / max(image.size))
        width, height = (STRIDE * max(1, round(side * scale / STRIDE)) for side in image.size)
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))

    @torch.inference_mode()
    def detect_batch(self, pixels: np.ndarray) -> list[Regions]:
        try:
            return self.forward(torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2).float())
        except torch.OutOfMemoryError as error:
            raise UserError(
                f"{self.device} ran out of memory on a batch of {len(pixels)}. Lower `features extract --batch-size`."
            ) from error

    def autocast(self) -> torch.autocast:
        """For the heavy layers only. Scores and boxes need float32."""
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def speed_up(self, layers: nn.Module) -> None:
        """Folds batch norms into their convolutions, and stores the weights as `autocast` will use them."""
        for parent in list(layers.modules()):
            for (_, before), (name, norm) in pairwise(list(parent.named_children())):
                if isinstance(before, nn.Conv2d) and hasattr(norm, "running_var"):
                    fold_norm(before, norm)
                    setattr(parent, name, nn.Identity())
        for layer in layers.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.weight.data = layer.weight.data.to(self.dtype)
            if isinstance(layer, nn.MultiheadAttention):  # cast by autocast, it would be copied for every token
                layer.in_proj_weight.data = layer.in_proj_weight.data.to(self.dtype)
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
        if self.device.type == "cpu" and self.dtype == torch.float32 and torch.backends.mkldnn.is_available():
            use_onednn(layers)


def fold_norm(convolution: nn.Conv2d, norm: Any) -> None:
    epsilon = getattr(norm, "eps", 1e-5)  # transformers' frozen norm has this value written into its forward()
    convolution.weight, convolution.bias = fuse_conv_bn_weights(
        convolution.weight, convolution.bias, norm.running_mean, norm.running_var, epsilon, norm.weight, norm.bias
    )


def normalise(pixels: Tensor, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD) -> Tensor:
    centre, spread = (255 * pixels.new_tensor(values).view(3, 1, 1) for values in (mean, std))
    return (pixels - centre) / spread


def to_regions(features: Tensor, boxes: Tensor, labels: Tensor, scores: Tensor) -> Regions:
    return Regions(*(part.cpu().numpy() for part in (features.float(), boxes.clamp(0, 1), labels, scores)))
