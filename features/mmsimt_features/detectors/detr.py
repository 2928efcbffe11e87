"""DETR. A region's feature is its query's last decoder state, from which the class and the box are predicted."""

from torch import Tensor
from torchvision.ops import box_convert, nms
from transformers import DetrForObjectDetection

from mmsimt_features.detectors.base import Setup
from mmsimt_features.detectors.hub import load_pretrained
from mmsimt_features.detectors.network import NetworkDetector, normalise, to_regions
from mmsimt_features.detectors.spec import Spec
from mmsimt_features.store import Regions

MAX_OVERLAP = 0.7  # below the confident queries come many near copies of them


class Detr(NetworkDetector):
    def __init__(self, spec: Spec, setup: Setup) -> None:
        super().__init__(setup)
        self.size = setup.size or 800
        self.network, weights = load_pretrained(DetrForObjectDetection, spec.model)
        self.speed_up(self.network.model)
        self.network.to(self.device)
        config = self.network.config
        self.classes = [config.id2label[label] for label in range(config.num_labels)]
        self.record = self.describe(spec, weights, config.d_model)

    def forward(self, pixels: Tensor) -> list[Regions]:
        with self.autocast():
            states = self.network.model(normalise(pixels)).last_hidden_state.float()
        scores, labels = self.network.class_labels_classifier(states).softmax(-1)[..., :-1].max(-1)  # not "no object"
        boxes = box_convert(self.network.bbox_predictor(states).sigmoid(), "cxcywh", "xyxy").clamp(0, 1)
        found = []
        for feature, box, label, score in zip(states.cpu(), boxes.cpu(), labels.cpu(), scores.cpu(), strict=True):
            best = nms(box, score, MAX_OVERLAP)[: self.max_regions]
            found.append(to_regions(feature[best], box[best], label[best], score[best]))
        return found
