"""Each detector against its library's own inference, on seeded weights that need no download."""

import dataclasses
import os
import pickle

import numpy as np
import pytest
import torch
import torchvision
import transformers
from PIL import Image
from torchvision.models import get_model, get_model_weights
from torchvision.ops import box_iou
from torchvision.transforms.functional import normalize, to_tensor

from mmsimt_common.devices import choose_device
from mmsimt_common.errors import UserError
from mmsimt_features.detectors import Spec, load_detector, load_recorded
from mmsimt_features.detectors.checkpoints import read_weights
from mmsimt_features.detectors.rcnn import best_distinct
from mmsimt_features.detectors.roi_align import roi_align
from mmsimt_features.record import DetectorRecord

SMALL_RESNET = {"embedding_size": 8, "hidden_sizes": [16, 16, 32, 32], "depths": [1, 1, 1, 1]}


def blobs(seed, size=(96, 64)):
    colours = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


def network_input(image):
    return normalize(to_tensor(image), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))[None]


def with_seeded_norms(network):
    """Fresh norms are the identity, which would hide a mistake in folding them."""
    for layer in network.modules():
        if hasattr(layer, "running_var"):
            layer.running_var.uniform_(0.8, 1.5), layer.running_mean.normal_(std=0.1)
            layer.weight.data.uniform_(0.5, 1), layer.bias.data.normal_(std=0.1)
    return network.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    torch.manual_seed(0)
    backbone = transformers.TimmBackboneConfig(backbone="resnet10t", out_indices=[4])
    sizes = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_layers": 1, "decoder_layers": 2}
    config = transformers.DetrConfig(backbone_config=backbone, num_queries=30, num_labels=5, init_std=0.25, **sizes)
    network, folder = with_seeded_norms(transformers.DetrForObjectDetection(config)), tmp_path_factory.mktemp("detr")
    network.model.query_position_embeddings.weight.normal_(std=3)  # or every query finds the same box
    network.save_pretrained(folder)
    return network, f"detr:{folder}"


def test_detr_keeps_the_best_distinct_queries(detr):
    network, spec = detr
    images = [blobs(0), blobs(1, (64, 96)), blobs(2)]
    found = load_detector(spec, size=64, regions=5, precision="float32").detect(images)
    for image, ours in zip(images, found, strict=True):
        outputs = network(network_input(image))
        (theirs,) = transformers.DetrImageProcessor().post_process_object_detection(outputs, 0, [(1, 1)])
        boxes, kept = theirs["boxes"].clamp(0, 1), []
        for query in theirs["scores"].argsort(descending=True).tolist():
            if len(kept) < 5 and not (box_iou(boxes[[query]], boxes[kept]) > 0.7).any():
                kept.append(query)
        assert len(kept) > 1 and ours.labels.tolist() == theirs["labels"][kept].tolist()
        np.testing.assert_allclose(ours.boxes, boxes[kept], atol=2e-3)
        np.testing.assert_allclose(ours.scores, theirs["scores"][kept], atol=2e-3)
        np.testing.assert_allclose(ours.features, outputs.last_hidden_state[0, kept], atol=5e-3)


def test_a_record_loads_the_same_detector_and_no_other(detr):
    detector = load_detector(detr[1], size=64, regions=3, precision="float32")
    again = load_recorded(detector.record)
    np.testing.assert_array_equal(again.detect([blobs(0)])[0].features, detector.detect([blobs(0)])[0].features)
    with pytest.raises(UserError, match=r"weights sha256:\w+, not sha256:other"):
        load_recorded(dataclasses.replace(detector.record, weights="sha256:other"))
    with pytest.raises(UserError, match="cannot be extracted again"):
        load_recorded(DetectorRecord("imported:bottom-up-npz", "unknown", {}, 2048))


def test_a_record_loads_where_its_precision_is_slow(detr):
    record = load_detector(detr[1], size=64, precision="float16", device="cpu").record
    detector = load_recorded(record, "cpu")
    assert detector.record == record and detector.dtype == torch.float32


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.05)])
def test_resnet_gives_the_cells_of_its_last_map(tmp_path, precision, tolerance):
    torch.manual_seed(0)
    network = with_seeded_norms(transformers.ResNetModel(transformers.ResNetConfig(**SMALL_RESNET)))
    network.save_pretrained(tmp_path)
    (ours,) = load_detector(f"resnet:{tmp_path}", size=64, precision=precision).detect([blobs(0, (64, 64))])
    grid = network(network_input(blobs(0, (64, 64)))).last_hidden_state[0]
    assert ours.features.shape == (4, 32) and ours.boxes[1].tolist() == [0.5, 0, 1, 0.5]
    np.testing.assert_allclose(ours.features[1], grid[:, 0, 1], atol=tolerance * float(grid.max()))
    with pytest.raises(UserError, match="resnet model, not detr"):
        load_detector(f"detr:{tmp_path}")


@pytest.mark.parametrize("model", ["fasterrcnn_resnet50_fpn_v2", "fasterrcnn_mobilenet_v3_large_fpn"])
def test_faster_rcnn_agrees_with_torchvision(tmp_path, monkeypatch, model):
    torch.manual_seed(0)
    unfiltered = {"box_score_thresh": 0, "box_detections_per_img": 10**6, "rpn_post_nms_top_n_test": 12}
    network = with_seeded_norms(get_model(model, weights_backbone=None, min_size=64, **unfiltered))
    network.roi_heads.box_predictor.cls_score.weight.mul_(10)
    # One model finds its weights where torchvision keeps downloads, and the other is given the file.
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    path = tmp_path / "hub" / "checkpoints" / get_model_weights(model).DEFAULT.url.rpartition("/")[2]
    path.parent.mkdir(parents=True)
    torch.save(network.state_dict(), path)
    spec = f"faster-rcnn:{model},proposals=12" + f",weights={path}" * ("resnet" in model)
    detector = load_detector(spec, size=64, regions=6, precision="float32")
    _, ours = detector.detect([blobs(1), blobs(0)])
    detector.network.rpn.score_thresh = 2  # no proposal passes
    assert detector.detect([blobs(0)])[0].features.shape == (0, 1024)

    seen = {}
    network.roi_heads.box_predictor.register_forward_hook(lambda _, inputs, out: seen.update(x=inputs[0], y=out[0]))
    (theirs,) = network([to_tensor(blobs(0))])
    proposals = (seen["y"].softmax(-1)[:, theirs["labels"]] - theirs["scores"]).abs().argmin(0)
    first = np.sort(np.unique(proposals, return_index=True)[1])[:6]
    assert len(first) > 1 and ours.labels.tolist() == theirs["labels"][first].tolist()
    np.testing.assert_allclose(ours.boxes * [96, 64, 96, 64], theirs["boxes"][first], atol=0.01)
    np.testing.assert_allclose(ours.scores, theirs["scores"][first], rtol=1e-3)
    np.testing.assert_allclose(ours.features, seen["x"][proposals[first]], atol=1e-3)


@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("count", [0, 60])
def test_roi_align_agrees_with_torchvision(sampling_ratio, count):
    torch.manual_seed(0)
    maps = torch.randn(2, 5, 11, 17)
    corners = (torch.rand(count, 2, 2) * 100 - 15).sort(1).values  # some lie partly outside the map
    rois = torch.cat([torch.randint(2, (count, 1)), corners.flatten(1)], 1)
    expected = torchvision.ops.roi_align(maps, rois, 3, 0.25, sampling_ratio, aligned=True)
    torch.testing.assert_close(roi_align(maps, rois, 3, 0.25, sampling_ratio), expected, atol=1e-4, rtol=0)


def test_selection_looks_past_many_duplicates():
    boxes = torch.tensor([[0, 0, 0.5, 0.5]] * 200 + [[0.6, 0.6, 1, 1], [0.2, 0.2, 0.2, 0.9]])[:, None].expand(-1, 2, 4)
    scores = torch.cat([torch.linspace(0.9, 0.5, 200), torch.tensor([0.01, 0.99])])[:, None] * torch.tensor([0.5, 1])
    proposals, labels = best_distinct(scores, boxes, 0.5, 3)
    assert (proposals.tolist(), labels.tolist()) == ([0, 200], [1, 1])
    assert best_distinct(scores[:0], boxes[:0], 0.5, 3)[0].tolist() == []


@pytest.mark.parametrize("name", ["weights.pkl", "weights.pth"])
def test_weights_files_run_no_code(tmp_path, name):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with (tmp_path / name).open("wb") as file:
        (pickle.dump if name.endswith("pkl") else torch.save)({"model": MakesFolder()}, file)
    with pytest.raises(UserError, match=name):
        read_weights(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_weights_of_another_network_are_refused(tmp_path):
    torch.save({"conv1.weight": torch.zeros(3)}, tmp_path / "other.pth")
    with pytest.raises(UserError, match=r"other\.pth does not fit"):
        load_detector(f"faster-rcnn:fasterrcnn_mobilenet_v3_large_fpn,weights={tmp_path}/other.pth")


def test_tiny_finds_each_shape_and_tells_colours_and_shapes_apart(drawing):
    images, contents = zip(*map(drawing, range(600)), strict=True)
    found = load_detector("tiny").detect(images)
    for regions, things in zip(found, contents, strict=True):
        assert len(regions.boxes) == len(things)
        assert all(abs(regions.boxes - box).max(1).min() < 0.05 for _, _, box in things)
    words = ["red", "green", "blue", "yellow", "square", "disc", "triangle"]
    present = torch.tensor([[any(word in thing[:2] for thing in things) for word in words] for things in contents])
    means = torch.from_numpy(np.stack([regions.features.mean(0) for regions in found]))
    torch.manual_seed(0)
    probe = torch.nn.Linear(means.shape[1], len(words))
    optimiser = torch.optim.Adam(probe.parameters(), 0.1)
    for _ in range(400):
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(probe(means[:450]), present[:450].float()).backward()
        optimiser.step()
    assert ((probe(means[450:]) > 0) == present[450:]).float().mean(0).min() > 0.97


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: load_detector("dert"), "Did you mean 'detr'"),
        (lambda: load_detector("faster-rcnn:weight=x"), "Did you mean 'weights'"),
        (lambda: load_detector("faster-rcnn:weights=absent.pth"), "absent.pth: there is no such file"),
        (lambda: load_detector("faster-rcnn:proposals=many"), "whole number"),
        (lambda: load_detector("faster-rcnn:resnet50"), "fasterrcnn_resnet50_fpn"),
        (lambda: load_detector("tiny", size=10**6), "32 to 2048"),
        (lambda: load_detector("tiny", regions=0), "1 to 1000"),
        (lambda: load_detector("tiny", precision="half"), "bfloat16"),
        (lambda: choose_device("cuda:99"), "Devices: cpu"),
    ],
)
def test_bad_options_are_explained(call, message):
    with pytest.raises(UserError, match=message):
        call()


def test_spellings_of_the_default_are_one_detector():
    names = {str(Spec.parse(text)) for text in ("detr", "detr:facebook/detr-resnet-50", "facebook/detr-resnet-50")}
    assert names == {"detr:facebook/detr-resnet-50"}
