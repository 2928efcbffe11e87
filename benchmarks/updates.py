"""Times the updates of a config's systems on their real batches, beside its translator's on whole sentences."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from lattice import header, row

from mmsimt.config.loading import load_experiment
from mmsimt.experiment.systems import Systems
from mmsimt.training.loop import Trainer
from mmsimt.training.objectives.paths import ConsecutiveObjective
from mmsimt_common.devices import choose_device
from mmsimt_common.processes import ALONE

WARM_UP = 4  # updates


def untrained(systems: Systems, name: str) -> Trainer:
    """A step costs the same whatever the weights, so the systems that this one starts from are not trained."""
    system, parents = systems.experiment.systems[name], {}
    own = system.training.model_copy(update={"teacher": None, "distillation": "added"})
    systems.experiment.systems[name] = system = system.model_copy(update={"training": own})
    for parent in system.parents:
        parents[parent] = systems.out / "untrained" / parent if parent in systems.experiment.systems else Path(parent)
        if parent in systems.experiment.systems and not parents[parent].exists():
            untrained(systems, parent).model.save(parents[parent])
    return systems.trainer(name, parents)


def time_updates(trainer: Trainer, count: int) -> tuple[float, float, float]:
    """Seconds for an update, pairs a second, and seconds for the first epoch."""
    epoch = trainer.plan(0)
    plan = epoch[: WARM_UP + count]
    clock = [time.perf_counter() for _ in trainer.run_epoch(plan)]
    each = (clock[-1] - clock[WARM_UP - 1]) / len(plan[WARM_UP:])
    return each, float(np.mean([len(pairs) for pairs in plan[WARM_UP:]])) / each, each * len(epoch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--system", action="append", help="Repeatable. By default, all.")
    parser.add_argument("--updates", type=int, default=12)
    parser.add_argument("--device")
    arguments = parser.parse_args()
    experiment = load_experiment(arguments.config, arguments.overrides, arguments.system or ())
    names = arguments.system or list(experiment.systems)
    print(header("System", "ms for an update", "Ordinary updates", "Pairs/s", "Seconds for an epoch"))
    with tempfile.TemporaryDirectory() as out:
        systems = Systems(experiment, Path(out), ALONE, choose_device(arguments.device))
        first = untrained(systems, experiment.in_training_order(names)[0])
        whole = Trainer(first.model, ConsecutiveObjective(first.model, first.config), first.dataset, ALONE, 1)
        ordinary = None
        for name in [None, *names]:
            seconds, rate, epoch = time_updates(untrained(systems, name) if name else whole, arguments.updates)
            ordinary = ordinary or seconds
            cells = f"{1000 * seconds:,.1f}", f"{seconds / ordinary:.1f}", f"{rate:,.0f}", f"{epoch:,.2f}"
            print(row(name or "Whole sentences", *cells), flush=True)


if __name__ == "__main__":
    main()
