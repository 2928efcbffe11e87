"""Time the updates of a config's first system, batching included, to set beside another toolkit's."""

import argparse
import tempfile
import time
from pathlib import Path

import torch
from lattice import seconds
from torch.utils.flop_counter import FlopCounterMode

from mmsimt.config.loading import load_experiment
from mmsimt.experiment.systems import Systems
from mmsimt_common.devices import choose_device
from mmsimt_common.processes import ALONE

WARM_UP = 3  # updates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--updates", type=int, default=30)
    parser.add_argument("--device")
    arguments = parser.parse_args()
    experiment, device = load_experiment(arguments.config, arguments.overrides), choose_device(arguments.device)
    with tempfile.TemporaryDirectory() as out:
        trainer = Systems(experiment, Path(out), ALONE, device).trainer(next(iter(experiment.systems)), {})
        plan = trainer.plan(0)[: WARM_UP + arguments.updates]
        clock = [time.perf_counter() for _ in trainer.run_epoch(plan)]
        duration, timed = clock[-1] - clock[WARM_UP - 1], plan[WARM_UP:]
        pieces = sum(map(trainer.dataset.target_pieces, timed))
        # The counter sees neither the output layer nor the optimiser, so the first is added and the second left out.
        batch, network = trainer.dataset.batch(timed[0]).to(device), trainer.model.network
        with FlopCounterMode(display=False) as counter:
            trainer.objective(batch).backward()
        per_piece = counter.get_total_flops() / len(batch.real) + 6 * network.target_embedding.weight.numel()
    square = torch.randn(2048, 2048, device=device, dtype=torch.bfloat16 if trainer.half else torch.float32)
    peak = 2 * 2048**3 / seconds(lambda: square @ square, device.type)
    size = sum(parameter.numel() for parameter in network.parameters())
    print(
        f"{size:,} parameters, {square.dtype}, {torch.get_num_threads()} threads: "
        f"{sum(map(len, timed)) / duration:,.0f} sentences/s, {pieces / duration:,.0f} target pieces/s, "
        f"{per_piece * pieces / duration / peak:.0%} of the matrix-product peak of {peak / 1e9:,.0f} GFLOP/s"
    )


if __name__ == "__main__":
    main()
