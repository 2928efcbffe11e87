"""torchvision's Faster R-CNN models."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.models import get_model, get_model_weights, list_models
from torchvision.models.detection.image_list import ImageList

from mmsimt_common.errors import UserError, unknown
from mmsimt_features.detectors.base import Setup
from mmsimt_features.detectors.checkpoints import load_weights, read_weights
from mmsimt_features.detectors.network import normalise
from mmsimt_features.detectors.rcnn import RcnnDetector
from mmsimt_features.detectors.spec import Spec


class FasterRcnn(RcnnDetector):
    def __init__(self, spec: Spec, setup: Setup) -> None:
        super().__init__(setup)
        if spec.model not in (models := list_models(include="fasterrcnn_*")):
            raise unknown("torchvision model", spec.model, models)
        changes = {"rpn_post_nms_top_n_test": int(spec.values["proposals"])} if "proposals" in spec.values else {}
        published = get_model_weights(spec.model)["DEFAULT"]
        if "weights" in spec.values:
            path = Path(spec.values["weights"])
            self.network = _with_own_weights(spec.model, path, changes)
        else:
            path = Path(torch.hub.get_dir(), "checkpoints", Path(published.url).name)
            try:
                self.network = get_model(spec.model, weights=published, **changes)
            except OSError as error:
                raise UserError(f"Cannot download {published.url} ({error}). Give weights=FILE instead.") from error
            self.classes = published.meta["categories"]
        self.classes = spec.class_names() or self.classes
        self.heads = self.network.roi_heads
        self.size = setup.size or self.network.transform.min_size[-1]
        self.max_overlap = self.heads.nms_thresh
        self.run_fast(self.network.backbone, self.network.rpn.head, self.heads.box_head)
        self.network.eval().to(self.device)
        self.record = self.describe(spec, [path], self.heads.box_predictor.cls_score.in_features)

    def propose(self, pixels: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        images = ImageList(normalise(pixels), [pixels.shape[2:]] * len(pixels))
        maps = self.network.backbone(images.tensors)
        return maps, self.network.rpn(images, maps)[0]

    def box_features(self, maps: dict[str, Tensor], proposals: Tensor, shape: tuple[int, int]) -> Tensor:
        return self.heads.box_head(self.heads.box_roi_pool(maps, [proposals], [shape]))

    def predict(self, features: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets = self.heads.box_predictor(features)
        scores = logits.softmax(-1)
        scores[:, 0] = 0
        return scores, self.heads.box_coder.decode_single(offsets, proposals).unflatten(1, (-1, 4))


def _with_own_weights(model: str, path: Path, changes: dict[str, int]) -> Any:
    weights = read_weights(path)
    classes = len(weights.get("roi_heads.box_predictor.cls_score.bias", [0, 1]))  # if absent, load_weights says so
    network = get_model(model, weights=None, weights_backbone=None, num_classes=classes, **changes)
    load_weights(network, weights, path)
    return network
