"""Times the updates of a config's system on its real batches, in turns with transformers' Marian of the same size."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from lattice import header, row, seconds
from torch.utils.flop_counter import FlopCounterMode

from mmsimt.config.loading import load_experiment
from mmsimt.experiment.systems import Systems
from mmsimt.training.loop import Trainer
from mmsimt_common.devices import choose_device
from mmsimt_common.processes import ALONE

WARM_UP = 3  # updates


def peer_updates(trainer: Trainer, plan: list[np.ndarray]) -> Iterator[None]:
    """A plain loop with fused AdamW, on the same batches and in the same precision."""
    sizes, (source, target), device = trainer.model.card.model, trainer.model.vocabularies, trainer.device
    config: dict[str, Any] = {"d_model": sizes.width, "dropout": sizes.dropout, "activation_function": "relu"}
    for side, layers in (("encoder", sizes.encoder_layers), ("decoder", sizes.joiner_layers)):
        config |= {
            f"{side}_layers": layers,
            f"{side}_ffn_dim": sizes.feed_forward,
            f"{side}_attention_heads": sizes.heads,
        }
    ids = {
        "vocab_size": max(len(source), len(target)),
        "pad_token_id": source.pad,
        "decoder_start_token_id": target.end,
    }
    model = transformers.MarianMTModel(transformers.MarianConfig(**config, **ids)).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    for pairs in plan:
        batch = trainer.dataset.batch(pairs).to(device)
        labels = batch.target.masked_fill(batch.target == target.pad, -100)
        with torch.autocast(device.type, torch.bfloat16, trainer.half):
            loss = model(batch.source, batch.source != source.pad, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        yield


def share_of_peak(trainer: Trainer, pairs: np.ndarray) -> Callable[[float], float]:
    """From target pieces a second, the network's products as a share of the rate of one large product."""
    batch, device = trainer.dataset.batch(pairs).to(trainer.device), trainer.device
    with FlopCounterMode(display=False) as counter, torch.compiler.set_stance("force_eager"):
        trainer.objective(batch).backward()
    # The counter sees neither the output layer nor the optimiser, so the first is added and the second left out.
    per_piece = counter.get_total_flops() / len(batch.real) + 6 * trainer.model.network.output_weight.numel()
    square = torch.randn(2048, 2048, device=device, dtype=torch.bfloat16 if trainer.half else torch.float32)
    peak = 2 * 2048**3 / seconds(lambda: square @ square, device.type)
    return lambda rate: per_piece * rate / peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--system", help="By default, the first.")
    parser.add_argument("--updates", type=int, default=20)
    parser.add_argument("--device")
    arguments = parser.parse_args()
    experiment, device = load_experiment(arguments.config, arguments.overrides), choose_device(arguments.device)
    with tempfile.TemporaryDirectory() as out:
        trainer = Systems(experiment, Path(out), ALONE, device).trainer(
            arguments.system or next(iter(experiment.systems)), {}
        )
        plan = trainer.plan(0)[: WARM_UP + arguments.updates]
        turns, clock = [trainer.run_epoch(plan), peer_updates(trainer, plan)], []
        for updates in turns * len(plan):
            next(updates)
            clock.append(time.perf_counter())
        ours, theirs = np.diff(clock[2 * WARM_UP - 1 :]).reshape(-1, 2).sum(0)
        pieces, share = sum(map(trainer.dataset.target_pieces, plan[WARM_UP:])), share_of_peak(trainer, plan[0])
    print(header(f"Threads: {torch.get_num_threads()}", "Target pieces/s", "Marian's", "Ratio", "Share of the peak"))
    name = f"Width {trainer.model.card.model.width}, {'bfloat16' if trainer.half else 'float32'}"
    rates = (f"{pieces / own:,.0f}" for own in (ours, theirs))
    print(row(name, *rates, f"{theirs / ours:.1f}x", f"{share(pieces / ours):.0%}"))


if __name__ == "__main__":
    main()
