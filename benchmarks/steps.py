"""Time whole training steps and measure their peak memory."""

import argparse
import gc
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, cast

import torch
from lattice import header, row, seconds
from torch import Tensor
from torch.nn import functional as F

from mmsimt.config.schema import LatticeConfig, ModelConfig, TrainingConfig
from mmsimt.data.batching import Batch, Dataset, Output
from mmsimt.lattice import log_likelihood
from mmsimt.models.model import Model
from mmsimt.models.network import Sizes
from mmsimt.models.transformer import Transformer
from mmsimt.training.loop import Trainer
from mmsimt.training.objectives.lattice import LatticeObjective, log_prior, run_towers
from mmsimt.training.objectives.paths import ConsecutiveObjective
from mmsimt_common.devices import choose_device
from mmsimt_common.processes import ALONE

BASE = ModelConfig(width=512, feed_forward=2048, heads=8, encoder_layers=6, target_layers=3, joiner_layers=3)
PAPER = ModelConfig(width=512, feed_forward=1024, heads=4, encoder_layers=4, target_layers=2, joiner_layers=2)


@dataclass(frozen=True)
class Shape:
    name: str
    model: ModelConfig
    vocabulary: int
    length: int  # of every source and target: padding would favour us
    cpu_pairs: int
    gpu_pairs: int


SHAPES = [
    Shape("Multi30K, default size", ModelConfig(), 4000, 14, 140, 1024),
    Shape("Multi30K, paper's size", PAPER, 4000, 14, 70, 1024),
    Shape("WMT 30, base", BASE, 35000, 30, 16, 256),
    Shape("WMT 100, base", BASE, 35000, 100, 5, 64),
    Shape("Ten times Multi30K", ModelConfig(), 4000, 140, 7, 100),
    Shape("Ten times WMT 30", BASE, 35000, 300, 1, 24),
]
STEPS: dict[str, dict[str, Any]] = {
    "Consecutive": {},
    "The default": {},
    "All parameters": {"frozen": False},
    "All parameters, all cells": {"frozen": False, "band": None},
    "Plain autograd": {"frozen": False},
}
MOST_LOGITS = {"cpu": 120_000_000, "cuda": 2_000_000_000}  # more would not fit in memory


class PlainAutograd(LatticeObjective):
    """The obvious way: every cell's state and logits stay in the graph. Only the recursion is ours."""

    def forward(self, batch: Batch) -> Tensor:
        (pairs, n), m = batch.target.shape, batch.visible.shape[1]
        towers = run_towers(self.network, batch)
        query, visible = towers.query.repeat_interleave(m, dim=1), batch.visible.repeat(1, n)
        states = self.network.join(towers.memory, towers.image, query, visible).view(pairs, n, m, -1)
        log_probs = F.linear(states, self.network.target_embedding.weight).log_softmax(-1, dtype=torch.float32)
        words = log_probs.gather(3, batch.target[..., None, None].expand(-1, -1, m, 1))[..., 0]
        lag = batch.visible[:, None] - batch.written[..., None]
        writes = self.network.heads["action"](states, log_probs.detach().topk(2).values, lag)
        prior = log_prior(batch, self.lattice)
        return -log_likelihood(words, writes, batch.source_lengths, batch.target_lengths, prior).sum()


def random_batch(shape: Shape, pairs: int) -> Batch:
    source, target = torch.randint(3, shape.vocabulary, (2, pairs, shape.length))
    lengths, places = torch.full((pairs,), shape.length), torch.arange(shape.length).repeat(pairs, 1)
    return Batch(
        (0,), source, lengths, places + 1, target, lengths, places, torch.arange(target.numel()), Output("a-b", 2)
    )


def measure(shape: Shape, step: str, device_name: str) -> tuple[float, float]:
    """Seconds for one update, and the bytes that it needs beyond the weights and the optimiser's state."""
    gc.collect()
    device = choose_device(device_name)
    with device:
        network = Transformer(shape.model, Sizes(shape.vocabulary, shape.vocabulary, True, 0))
    model = cast(Model, SimpleNamespace(network=network))
    config = TrainingConfig(optimizer="adamw", epochs=1, lattice=LatticeConfig(**STEPS[step]))
    kind = {"Consecutive": ConsecutiveObjective, "Plain autograd": PlainAutograd}.get(step, LatticeObjective)
    objective = kind(model, config).to(device).train()
    trainer = Trainer(model, objective, cast(Dataset, None), ALONE, seed=1)
    batch = random_batch(shape, shape.cpu_pairs if device.type == "cpu" else shape.gpu_pairs).to(device)

    def update(batch: Batch = batch) -> None:
        trainer.update([batch], batch.target.numel(), 1e-5)

    update(random_batch(Shape("", shape.model, shape.vocabulary, 2, 1, 1), 1).to(device))
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    before = _memory(device, peak=False)
    duration = seconds(update, device_name)
    return duration, _memory(device, peak=True) - before


def _memory(device: torch.device, peak: bool) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) if peak else torch.cuda.memory_allocated(device)
    if peak:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    with open("/proc/self/statm") as status:  # noqa: PTH123
        return int(status.read().split()[1]) * resource.getpagesize()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--shapes", type=int, nargs="*", default=range(len(SHAPES)), help="rows to run, from 0")
    arguments = parser.parse_args()
    device = arguments.device
    kind = torch.device(device).type
    # On a CPU, each measurement needs a process of its own to have a peak memory of its own.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mmsimt.training.loop", "mmsimt.training.objectives.lattice", "torch._dynamo"])
    print(header("Shape (pairs a step)", *STEPS, "Pairs/s: default, and all parameters"))
    for shape in (SHAPES[number] for number in arguments.shapes):
        pairs = shape.cpu_pairs if kind == "cpu" else shape.gpu_pairs
        results = {}
        for step in STEPS:
            if step != "Plain autograd" or pairs * shape.length**2 * shape.vocabulary <= MOST_LOGITS[kind]:
                pool = ProcessPoolExecutor(1, context) if kind == "cpu" else ThreadPoolExecutor(1)
                with suppress(torch.OutOfMemoryError), pool:
                    results[step] = pool.submit(measure, shape, step, device).result()
        cells = [
            f"{results[step][0] * 1e3:,.0f} ms ({results[step][0] / results['Consecutive'][0]:.1f}x), "
            f"{results[step][1] / 2**20:,.0f} MB"
            if step in results
            else "not run"
            for step in STEPS
        ]
        rates = (f"{pairs / results[step][0]:,.0f}" for step in ("The default", "All parameters") if step in results)
        print(row(f"{shape.name} ({pairs})", *cells, " and ".join(rates)), flush=True)


if __name__ == "__main__":
    main()
