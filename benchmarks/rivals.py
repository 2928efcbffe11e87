"""The processor time of a training update of each rival, against the Transformer's on whole sentences."""

import argparse
import tempfile
import time
from pathlib import Path

import torch

from mmsimt.config.loading import load_experiment
from mmsimt.experiment.systems import Systems
from mmsimt_common.processes import ALONE

WARM_UP, UPDATES = 2, 12
SYSTEMS = {
    "translator": ["systems.translator.training.objective=consecutive"],
    "hmt": [],
    "itst": [],
    "nast-ctc": ["systems.nast-ctc.training={teacher: null, distillation: added}"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    overrides, seconds = parser.parse_args().overrides, {}
    print("| System | ms for an update | Consecutive steps |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as out:
        for name, own in SYSTEMS.items():
            experiment = load_experiment("configs/multi30k/rivals-en-de.yaml", [*overrides, *own], [name])
            trainer = Systems(experiment, Path(out), ALONE, torch.device("cpu")).trainer(name, {})
            clock = [time.process_time() for _ in trainer.run_epoch(trainer.plan(0)[: WARM_UP + UPDATES])]
            seconds[name] = (clock[-1] - clock[WARM_UP - 1]) / UPDATES
            print(f"| {name} | {1000 * seconds[name]:.0f} | {seconds[name] / seconds['translator']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
