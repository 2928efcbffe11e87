"""What a run folder records of its config, and of what its models cost."""

import json
from pathlib import Path
from typing import NamedTuple

from mmsimt.config.folders import RECORD, RUN_FORMAT, RUN_RECORD, model_folder, read_versioned
from mmsimt.config.options import validate
from mmsimt.config.schema import Experiment
from mmsimt_common.errors import UserError


class Cost(NamedTuple):
    system: str  # its key in the config
    parameters: int
    seconds: float  # of its own updates
    total_seconds: float  # with those of the run's models that it starts or learns from
    device: str


def recorded_experiment(out: Path) -> Experiment | None:
    """Anyone may have written it, so none of the parts that it names may be imported."""
    if not (out / RUN_RECORD).exists():
        return None
    record = read_versioned(out / RUN_RECORD, RUN_FORMAT)
    experiment = validate(Experiment, record.get("config"), str(out / RUN_RECORD))
    return experiment.with_notes(record.get("given", {}), {})


def read_cost(folder: Path) -> Cost | None:
    """Of one model alone. None until its training has ended."""
    if not (folder / RECORD).exists():
        return None
    try:
        record = json.loads((folder / RECORD).read_bytes())
        seconds = float(record["seconds"])
        return Cost(folder.name.partition(".")[0], int(record["parameters"]), seconds, seconds, str(record["device"]))
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / RECORD} is damaged") from None


def costs_by_curve(out: Path) -> dict[tuple[str, int, str], Cost]:
    """For each curve's label, seed and language pair."""
    experiment, costs = recorded_experiment(out), {}
    if experiment is None:
        return {}
    for repeat in range(experiment.repeats):
        every = {name: read_cost(model_folder(out, name, repeat)) for name in experiment.systems}
        own = {name: cost for name, cost in every.items() if cost}
        for name, cost in own.items():
            total = sum(own[each].seconds for each in experiment.in_training_order([name]) if each in own)
            for label, pair in experiment.systems[name].curves_and_pairs(name):
                costs[label, experiment.seed + repeat, pair] = cost._replace(total_seconds=total)
    return costs
