"""Anderson et al.'s Visual Genome network differs from detectron2's C4 model in three places.

The keys are those in the configs of its conversion to detectron2, github.com/airsplay/py-bottom-up-attention.
"""

from typing import Any

from torch import nn
from torch.nn import functional


def add_keys(config: Any) -> None:
    """The defaults leave detectron2's model as it is."""
    config.MODEL.CAFFE_MAXPOOL = False
    config.MODEL.PROPOSAL_GENERATOR.HID_CHANNELS = -1
    config.MODEL.ROI_BOX_HEAD.RES5HALVE = True
    config.MODEL.ROI_BOX_HEAD.ATTR, config.MODEL.ROI_BOX_HEAD.NUM_ATTRS = False, -1  # attributes change no feature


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
