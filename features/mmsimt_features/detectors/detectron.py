"""detectron2's R-CNNs, with FPN, C4 or DC5 box heads."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from detectron2.config import get_cfg
from detectron2.data import MetadataCatalog
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling import build_model
from detectron2.structures import Boxes
from detectron2.utils.file_io import PathManager
from PIL import Image
from torch import Tensor, nn

from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum
from mmsimt_features.detectors import caffe_layout
from mmsimt_features.detectors.base import Setup
from mmsimt_features.detectors.checkpoints import load_weights, read_weights
from mmsimt_features.detectors.network import fold_norm
from mmsimt_features.detectors.rcnn import RcnnDetector
from mmsimt_features.detectors.roi_align import roi_align
from mmsimt_features.detectors.spec import Spec

with warnings.catch_warnings(action="ignore"):  # about its use of pkg_resources
    from detectron2 import model_zoo

warnings.filterwarnings("ignore", "torch.meshgrid: in an upcoming release")  # about detectron2's anchor generator
PathManager.set_logging(False)  # iopath's telemetry hook is broken, and prints a traceback at its first use

BOX_HEADS = ("StandardROIHeads", "Res5ROIHeads")


class Detectron2(RcnnDetector):
    def __init__(self, spec: Spec, setup: Setup) -> None:
        super().__init__(setup)
        config = read_config(spec)
        published = caffe_layout.is_visual_genome(config) and spec.values.get("published") != "false"
        if published:
            caffe_layout.use_published_settings(config)
        config.MODEL.RPN.POST_NMS_TOPK_TEST = int(spec.values.get("proposals", config.MODEL.RPN.POST_NMS_TOPK_TEST))
        path = weights_file(spec, config)
        self.network = build_model(config).eval()
        caffe_layout.adjust_network(self.network, config)
        weights = read_weights(path)
        load_weights(self.network, weights, path)
        if published:
            caffe_layout.use_saved_anchors(self.network, weights)
        for layer in list(self.network.modules()):
            if isinstance(layer, nn.Conv2d) and isinstance(
                getattr(layer, "norm", 0), FrozenBatchNorm2d | nn.BatchNorm2d
            ):
                fold_norm(layer, layer.norm)
                layer.norm = None  # type: ignore[assignment]
        heads = self.network.roi_heads
        c4 = config.MODEL.ROI_HEADS.NAME == "Res5ROIHeads"
        self.pooler, self.head = (heads.pooler, heads.res5) if c4 else (heads.box_pooler, heads.box_head)
        if c4:
            self.proposals_at_once = 128  # the head's input for 1,000 would take 800 MB
        if self.device.type == "cpu":
            _pool_faster(self.pooler)
        self.predictor = heads.box_predictor
        self.run_fast(self.network.backbone, self.network.proposal_generator.rpn_head, self.head)
        self.network.to(self.device)
        self.size = setup.size or config.INPUT.MIN_SIZE_TEST
        self.longest = round(self.size * config.INPUT.MAX_SIZE_TEST / config.INPUT.MIN_SIZE_TEST)
        self.bgr = config.INPUT.FORMAT == "BGR"
        self.pooled_maps = config.MODEL.ROI_HEADS.IN_FEATURES
        self.max_overlap = config.MODEL.ROI_HEADS.NMS_THRESH_TEST
        self.classes = _class_names(spec, config)
        own: dict[str, Any] = (
            {"config": f"sha256:{checksum(Path(spec.model))}"} if Path(spec.model).is_absolute() else {}
        )
        own |= {"published": True} if published else {}
        self.record = self.describe(spec.without("published"), [path], self.predictor.cls_score.in_features, **own)

    def prepare(self, image: Image.Image) -> np.ndarray:
        """Exactly DefaultPredictor's input."""
        height, width = ResizeShortestEdge.get_output_shape(image.height, image.width, self.size, self.longest)
        return np.asarray(image.resize((max(1, width), max(1, height)), Image.Resampling.BILINEAR))

    def propose(self, pixels: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
        images = self.network.preprocess_image([{"image": image} for image in (pixels.flip(1) if self.bgr else pixels)])
        maps = self.network.backbone(images.tensor)
        proposals, _ = self.network.proposal_generator(images, maps)
        return {name: maps[name] for name in self.pooled_maps}, [found.proposal_boxes.tensor for found in proposals]

    def box_features(self, maps: dict[str, Tensor], proposals: Tensor, shape: tuple[int, int]) -> Tensor:
        features = self.head(self.pooler(list(maps.values()), [Boxes(proposals)]))
        return features.mean((2, 3)) if features.dim() == 4 else features

    def predict(self, features: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:
        logits, offsets = self.predictor(features)
        boxes = self.predictor.box2box_transform.apply_deltas(offsets, proposals)
        return logits.softmax(-1)[:, :-1], boxes.unflatten(1, (-1, 4))


def _pool_faster(pooler: Any) -> None:
    for level in pooler.level_poolers:
        if getattr(level, "aligned", False):
            level.forward = partial(
                roi_align, bins=level.output_size[0], scale=level.spatial_scale, sampling_ratio=level.sampling_ratio
            )


def read_config(spec: Spec) -> Any:
    config = get_cfg()
    caffe_layout.add_keys(config)
    try:
        path = spec.model if Path(spec.model).is_absolute() else model_zoo.get_config_file(_zoo_name(spec))
        config.merge_from_file(path, allow_unsafe=False)  # by default, detectron2 would run code in the YAML
    except (RuntimeError, AssertionError, AttributeError, KeyError, TypeError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"Cannot load the detectron2 config {spec.model}: {' '.join(str(error).split())}") from error
    model = config.MODEL
    parts = (model.META_ARCHITECTURE, model.PROPOSAL_GENERATOR.NAME, model.ROI_HEADS.NAME)
    if parts[0] not in ("GeneralizedRCNN", "PanopticFPN") or parts[1] != "RPN" or parts[2] not in BOX_HEADS:
        raise UserError(
            f"{spec.model} is {' with '.join(parts)}. Region features need an R-CNN with an RPN and "
            f"{' or '.join(BOX_HEADS)}."
        )
    model.META_ARCHITECTURE, model.MASK_ON, model.KEYPOINT_ON, model.DEVICE = "GeneralizedRCNN", False, False, "cpu"
    caffe_layout.prepare_config(config)
    return config


def _zoo_name(spec: Spec) -> str:
    return spec.model.removesuffix(".yaml") + ".yaml"


def weights_file(spec: Spec, config: Any) -> Path:
    if "weights" in spec.values:
        return Path(spec.values["weights"])
    try:
        # A zoo config's own MODEL.WEIGHTS is only the ImageNet backbone that its training began from.
        own = Path(spec.model).is_absolute()
        path = Path(
            PathManager.get_local_path(config.MODEL.WEIGHTS if own else model_zoo.get_checkpoint_url(_zoo_name(spec)))
        )
        if not path.is_file():
            raise FileNotFoundError(f"MODEL.WEIGHTS is {config.MODEL.WEIGHTS!r}")
    except (OSError, RuntimeError) as error:
        raise UserError(f"Cannot get the weights of {spec.model} ({error}). Add ,weights=FILE to its name.") from error
    return path


def _class_names(spec: Spec, config: Any) -> list[str]:
    names = [MetadataCatalog.get(data).get("thing_classes", []) for data in config.DATASETS.TRAIN]
    return spec.class_names() or next(
        (list(found) for found in names if len(found) == config.MODEL.ROI_HEADS.NUM_CLASSES), []
    )
