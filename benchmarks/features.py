"""Times feature extraction against a plain loop over the library's own model, one image at a time.

Both sides use the same size, proposals and precision, and take turns in one process. Loading is left out. The
plain loop reads each image and runs the model; extraction also picks the regions and writes the file.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import typer
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "features"))

from mmsimt_common.errors import UserError
from mmsimt_features.cli import run
from mmsimt_features.detectors import Spec, load_detector
from mmsimt_features.detectors.network import normalise
from mmsimt_features.extract import write_shards
from mmsimt_features.names import locate_images
from mmsimt_features.shards import Shards
from mmsimt_features.writer import Header


def plain_detr(spec: Spec, ours: Any) -> Callable[[Image.Image], Any]:
    from transformers import DetrForObjectDetection

    network = DetrForObjectDetection.from_pretrained(spec.model).eval().to(ours.device)

    @torch.inference_mode()
    def predict(image: Image.Image) -> Any:
        pixels = torch.tensor(ours.prepare(image), device=ours.device).permute(2, 0, 1).contiguous().float()
        return network(normalise(pixels[None])).last_hidden_state.cpu()

    return predict


def plain_detectron2(spec: Spec, ours: Any) -> Callable[[Image.Image], Any]:
    from detectron2.engine import DefaultPredictor

    from mmsimt_features.detectors.detectron import read_config, weights_file

    config = read_config(spec)
    config.MODEL.WEIGHTS, config.MODEL.DEVICE = str(weights_file(spec, config)), str(ours.device)
    config.INPUT.MIN_SIZE_TEST, config.INPUT.MAX_SIZE_TEST = ours.size, ours.longest
    config.MODEL.ROI_HEADS.SCORE_THRESH_TEST = 0.2  # few candidates for NMS, which favours the plain loop
    predictor = DefaultPredictor(config)
    return lambda image: predictor(np.asarray(image)[:, :, ::-1])["instances"].to("cpu")


def timed(work: Callable[[], Any], cpu_clock: Callable[[], float] = time.process_time) -> np.ndarray:
    start = np.array([time.perf_counter(), cpu_clock()])
    work()
    return np.array([time.perf_counter(), cpu_clock()]) - start


def main(
    images: Path,
    detector: str = "detr",
    size: int = 320,
    precision: str | None = None,
    count: int = 24,
    rounds: int = 2,
) -> None:
    spec = Spec.parse(detector)
    if spec.kind not in ("detr", "detectron2"):
        raise UserError("There is a plain loop for detr and for detectron2 only")
    ours: Any = load_detector(detector, size, precision=precision)
    predict = (plain_detr if spec.kind == "detr" else plain_detectron2)(spec, ours)
    files = dict(list(locate_images(images).items())[:count])
    in_network = np.zeros(2)
    detect_batch = ours.detect_batch

    def timed_batch(pixels: np.ndarray) -> list[Any]:
        found: list[Any] = []
        in_network[:] += timed(lambda: found.extend(detect_batch(pixels)), time.thread_time)
        return found

    def plain() -> None:
        with ours.autocast():
            for path in files.values():
                predict(Image.open(path).convert("RGB"))

    def extract() -> None:
        with tempfile.TemporaryDirectory() as folder:
            shards = Shards(Path(folder, "features.h5"))
            write_shards([files], ours, shards, Header(ours.record, ours.max_regions), None, quiet=True)
            shards.join(files)

    plain(), extract()  # type: ignore[func-returns-value]  # kernels are built at the first sight of each shape
    ours.detect_batch = timed_batch
    plain_time, our_time = np.sum([(timed(plain), timed(extract)) for _ in range(rounds)], axis=0)
    print(f"{ours.record} on {ours.device}, {torch.get_num_threads()} threads, {len(files)} images x {rounds}")
    # With one thread, CPU time counts the decoding threads in full, and other programs disturb it less.
    for index, clock in enumerate(["wall", "CPU"] if torch.get_num_threads() == 1 else ["wall"]):
        plain_rate, rate = (len(files) * rounds / spent[index] for spent in (plain_time, our_time))
        print(
            f"{clock} time: plain {plain_rate:.2f} images/s, extract {rate:.2f} images/s, {rate / plain_rate:.2f}x; "
            f"{1 - in_network[index] / our_time[index]:.1%} outside the network"
        )


if __name__ == "__main__":
    app = typer.Typer(add_completion=False)
    app.command()(main)
    run(app)
