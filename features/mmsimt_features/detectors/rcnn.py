"""Bottom-up attention's regions (Anderson et al. 2018), for any Faster R-CNN.

A region is a proposal, and its feature is what the box predictor reads for it. Proposals are ranked by their
best class that survives per-class NMS, with no score threshold, so each appears once.
"""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms

from mmsimt_features.detectors.network import NetworkDetector, to_regions
from mmsimt_features.store import Regions


class RcnnDetector(NetworkDetector):
    max_overlap: float
    proposals_at_once = 1000
    batch_pixels = 200_000  # a feature pyramid fills a CPU's cache sooner than a plain backbone

    @abstractmethod
    def propose(self, pixels: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The batch's feature maps, and each image's proposals [proposals, 4] in pixels."""

    @abstractmethod
    def box_features(self, maps: dict[str, Tensor], proposals: Tensor, shape: tuple[int, int]) -> Tensor:
        """[proposals, width], from one image's maps."""

    @abstractmethod
    def predict(self, features: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        """Scores [proposals, classes], 0 for a background class, and boxes [proposals, classes or 1, 4]."""

    def forward(self, pixels: Tensor) -> list[Regions]:
        height, width = pixels.shape[2:]
        corner = pixels.new_tensor([width, height, width, height])
        batch_maps, batch_proposals = self.propose(pixels)
        found = []
        for index, proposals in enumerate(batch_proposals):
            if not len(proposals):
                nothing = proposals[:, 0]
                found.append(to_regions(proposals.new_zeros(0, self.record.width), proposals, nothing.long(), nothing))
                continue
            maps = {name: value[index : index + 1] for name, value in batch_maps.items()}
            chunks = proposals.split(self.proposals_at_once)
            features = torch.cat([self.box_features(maps, chunk, (height, width)) for chunk in chunks])
            scores, boxes = self.predict(features, proposals)
            boxes = (boxes / corner).clamp(0, 1).expand(*scores.shape, 4)
            best, labels = best_distinct(scores, boxes, self.max_overlap, self.max_regions)
            found.append(to_regions(features[best], boxes[best, labels], labels, scores[best, labels]))
        return found

    def run_fast(self, *parts: nn.Module) -> None:
        """These parts compute in the chosen precision, and hand float32 to the box arithmetic between them."""
        for part in parts:
            self.speed_up(part)
            forward = self.autocast()(part.forward)
            part.forward = lambda inputs, forward=forward: _to_float32(forward(inputs))


def _to_float32(outputs: Any) -> Any:
    if isinstance(outputs, Tensor):
        return outputs.float()
    if isinstance(outputs, dict):
        return {name: value.float() for name, value in outputs.items()}
    return [_to_float32(part) for part in outputs]


def best_distinct(scores: Tensor, boxes: Tensor, max_overlap: float, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best proposals and their classes, best first."""
    classes = scores.shape[1]
    sizes = boxes[..., 2:] - boxes[..., :2]
    scores = torch.where((sizes > 0).all(-1) & (scores > 0), scores, 0).flatten()
    valid = int(scores.count_nonzero())
    # NMS never looks at lower scores, so the best few candidates give the same start as all 80,000 would.
    considered = 16 * count
    while True:
        top_scores, top = scores.topk(min(considered, valid))
        kept = top[batched_nms(boxes[top // classes, top % classes], top_scores, top % classes, max_overlap)]
        best: dict[int, int] = {}
        for candidate in kept.tolist():
            best.setdefault(candidate // classes, candidate)
        if len(best) >= count or considered >= valid:
            chosen = kept.new_tensor(list(best.values())[:count])
            return chosen // classes, chosen % classes
        considered *= 4
