"""Times the updates of a config's systems on their real batches, beside its translator's on whole sentences."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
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


def time_in_turns(trainers: list[Trainer], count: int) -> np.ndarray:
    """[trainers, count] seconds. Taking turns, all meet the same load from the rest of the machine."""
    plans = [itertools.islice(itertools.cycle(trainer.plan(0)), WARM_UP + count) for trainer in trainers]
    runs = [trainer.run_epoch(list(plan)) for trainer, plan in zip(trainers, plans, strict=True)]
    times = np.zeros((len(runs), WARM_UP + count))
    for update, place in np.ndindex(times.T.shape):
        start = time.perf_counter()
        next(runs[place])
        if trainers[place].device.type == "cuda":
            torch.cuda.synchronize()
        times[place, update] = time.perf_counter() - start
    return times[:, WARM_UP:]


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
    needed = experiment.in_training_order(names)
    ours = [name for name in needed if experiment.systems[name].model.architecture == "transformer"]
    if not ours:
        parser.error("Add a --system with our Transformer, which is the measure of the others.")
    print(header("System", "ms for an update", "Ordinary updates", "Pairs/s", "Seconds for an epoch"))
    with tempfile.TemporaryDirectory() as out:
        systems = Systems(experiment, Path(out), ALONE, choose_device(arguments.device))
        first = untrained(systems, ours[0])
        whole = Trainer(first.model, ConsecutiveObjective(first.model, first.config), first.dataset, ALONE, 1)
        trainers = [whole, *(untrained(systems, name) for name in names)]
        seconds = time_in_turns(trainers, arguments.updates).mean(1)
    for name, trainer, each in zip(["Whole sentences", *names], trainers, seconds, strict=True):
        epoch = each * len(trainer.plan(0))
        rate = len(trainer.dataset.pairs) / epoch
        print(row(name, f"{1000 * each:,.1f}", f"{each / seconds[0]:.1f}", f"{rate:,.0f}", f"{epoch:,.2f}"))


if __name__ == "__main__":
    main()
