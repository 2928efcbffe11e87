"""Runs in the detectron2 environment: makes seeded weights, and records DefaultPredictor's own results with them.

python detectron2_reference.py FOLDER KIND, with pictures in FOLDER/pictures.
"""

import pickle
import sys
from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import torch
from detectron2 import model_zoo
from detectron2.config import get_cfg
from detectron2.engine import DefaultPredictor
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling.backbone.resnet import BottleneckBlock, ResNet
from PIL import Image

ZOO_NAME = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml"
SIZE, PROPOSALS = 96, 60
NARROW = "  RESNETS: {WIDTH_PER_GROUP: 8, RES2_OUT_CHANNELS: 32, STEM_OUT_CHANNELS: 8}\n"
VISUAL_GENOME = """\
  CAFFE_MAXPOOL: True
  PROPOSAL_GENERATOR: {HID_CHANNELS: 48}
  ROI_BOX_HEAD: {RES5HALVE: False, POOLER_TYPE: ROIPool, ATTR: True, NUM_ATTRS: 4}
"""


def seed_weights(model):
    """Norms that differ from the identity, and scales at which neither activations nor scores degenerate."""
    for name, layer in model.named_modules():
        if isinstance(layer, FrozenBatchNorm2d):
            layer.weight.uniform_(0.5, 1).mul_(0.02 if "stem" in name else 0.3 if "conv3" in name else 1)
            layer.bias.normal_(std=0.1), layer.running_mean.normal_(std=0.1), layer.running_var.uniform_(0.5, 1.5)
    model.roi_heads.box_predictor.cls_score.weight.data.normal_(std=0.1)
    model.roi_heads.box_predictor.bbox_pred.weight.data.normal_(std=0.05)


def configure(folder, kind):
    config = get_cfg()
    if kind == "fpn":
        config.merge_from_file(model_zoo.get_config_file(ZOO_NAME))
    else:
        text = f"_BASE_: {model_zoo.get_config_file('Base-RCNN-C4.yaml')}\nINPUT: {{FORMAT: RGB}}\nMODEL:\n{NARROW}"
        (folder / "config.yaml").write_text(text)
        config.merge_from_file(str(folder / "config.yaml"))
        if kind == "visual-genome":
            (folder / "config.yaml").write_text(text + VISUAL_GENOME)
            config.MODEL.RPN.CONV_DIMS, config.MODEL.ROI_BOX_HEAD.POOLER_TYPE = [48], "ROIPool"
    config.MODEL.DEVICE, config.MODEL.WEIGHTS, config.MODEL.MASK_ON = "cpu", "", False
    config.INPUT.MIN_SIZE_TEST, config.INPUT.MAX_SIZE_TEST = SIZE, round(SIZE * 1333 / 800)
    config.MODEL.RPN.POST_NMS_TOPK_TEST = PROPOSALS
    if kind == "visual-genome":  # as in its makers' detectron2_mscoco_proposal_maxnms.py
        config.INPUT.MAX_SIZE_TEST = round(SIZE * 1000 / 600)
        config.MODEL.RPN.POST_NMS_TOPK_TEST, config.MODEL.ROI_HEADS.NMS_THRESH_TEST = 300, 0.6
    config.MODEL.ROI_HEADS.SCORE_THRESH_TEST, config.TEST.DETECTIONS_PER_IMAGE = 0.0, -1
    return config


def main(folder, kind):
    torch.manual_seed(0)
    predictor = DefaultPredictor(configure(folder, kind))
    model = predictor.model
    if kind == "visual-genome":  # built from stock parts, where the detector alters the parts that are there
        sizes = {"in_channels": 128, "bottleneck_channels": 64, "out_channels": 256}
        stage = ResNet.make_stage(BottleneckBlock, 3, stride=1, dilation=2, norm="FrozenBN", **sizes)
        model.roi_heads.res5 = torch.nn.Sequential(*stage).eval()
        stem = model.backbone.stem
        # Caffe's pooling begins at the corner, and its last window may hang over the edge.
        padded = lambda x: torch.nn.functional.pad(stem.conv1(x).relu(), (0, 1, 0, 1))  # noqa: E731
        stem.forward = lambda x: torch.nn.functional.max_pool2d(padded(x), 3, 2)
    seed_weights(model)
    arrays = {name: value.numpy() for name, value in model.state_dict().items()}
    if kind == "visual-genome":
        (anchors,) = model.proposal_generator.anchor_generator.cell_anchors
        arrays["proposal_generator.anchor_generator.cell_anchors.0"] = anchors.round_().add_(7.5).numpy()
    if kind == "c4":
        torch.save({"model": model.state_dict(), "iteration": 1}, folder / "weights.pth")
    else:  # for the zoo's model, where detectron2 keeps its download when FVCORE_CACHE is this folder
        path = folder / (urlparse(model_zoo.get_checkpoint_url(ZOO_NAME)).path[1:] if kind == "fpn" else "weights.pkl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps({"model": arrays, "__author__": "seed"}, protocol=2))

    # The library's results carry no features, so note what its predictor read, and which proposals it kept.
    seen, box_predictor = {}, model.roi_heads.box_predictor
    inference = box_predictor.inference
    box_predictor.register_forward_pre_hook(lambda _, inputs: seen.update(features=inputs[0]))

    def noting_inference(*arguments):
        instances, kept = inference(*arguments)
        instances[0].proposal = kept[0]
        return instances, kept

    box_predictor.inference = noting_inference
    for path in (folder / "pictures").iterdir():
        image = Image.open(path)
        found = predictor(np.asarray(image)[:, :, ::-1])["instances"]
        first = np.sort(np.unique(found.proposal, return_index=True)[1])
        np.savez(
            folder / f"{path.name}.npz",
            features=seen["features"][found.proposal[first]],
            boxes=found.pred_boxes.tensor[first].numpy() / (image.size * 2),
            labels=found.pred_classes[first],
            scores=found.scores[first],
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
