"""Anderson et al.'s Visual Genome network differs from detectron2's C4 model in three places.

The keys are those in the configs of its conversion to detectron2, github.com/airsplay/py-bottom-up-attention.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional


def add_keys(config: Any) -> None:
    """The defaults leave detectron2's model as it is."""
    config.MODEL.CAFFE_MAXPOOL = False
    config.MODEL.PROPOSAL_GENERATOR.HID_CHANNELS = -1
    config.MODEL.ROI_BOX_HEAD.RES5HALVE = True
    config.MODEL.ROI_BOX_HEAD.ATTR, config.MODEL.ROI_BOX_HEAD.NUM_ATTRS = False, -1  # attributes change no feature


def is_visual_genome(config: Any) -> bool:
    return not config.MODEL.ROI_BOX_HEAD.RES5HALVE


def use_published_settings(config: Any) -> None:
    """Its script sets these in code, so its configs have detectron2's defaults. Any other value is the user's own."""
    for section, key, default, published in (
        (config.INPUT, "MIN_SIZE_TEST", 800, 600),
        (config.INPUT, "MAX_SIZE_TEST", 1333, 1000),
        (config.MODEL.RPN, "POST_NMS_TOPK_TEST", 1000, 300),
        (config.MODEL.ROI_HEADS, "NMS_THRESH_TEST", 0.5, 0.6),
    ):
        if section[key] == default:
            section[key] = published


def use_saved_anchors(network: Any, weights: dict[str, Tensor]) -> None:
    """Caffe's anchors are shifted and rounded. Its checkpoints hold them, and today's detectron2 would ignore that."""
    for level, anchors in enumerate(network.proposal_generator.anchor_generator.cell_anchors):
        anchors.copy_(weights.get(f"proposal_generator.anchor_generator.cell_anchors.{level}", anchors))


def prepare_config(config: Any) -> None:
    if config.MODEL.PROPOSAL_GENERATOR.HID_CHANNELS > 0:
        config.MODEL.RPN.CONV_DIMS = [config.MODEL.PROPOSAL_GENERATOR.HID_CHANNELS]


def adjust_network(network: Any, config: Any) -> None:
    if config.MODEL.CAFFE_MAXPOOL:
        stem, pool = network.backbone.stem, nn.MaxPool2d(3, stride=2, ceil_mode=True)
        stem.forward = lambda pixels: pool(functional.relu(stem.conv1(pixels)))
    if not config.MODEL.ROI_BOX_HEAD.RES5HALVE:  # dilation in place of the stride
        for block in network.roi_heads.res5:
            block.conv2.dilation = block.conv2.padding = (2, 2)
        for layer in network.roi_heads.res5.modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
