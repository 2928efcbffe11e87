"""Experiments from Python: `mmsimt.run`, and the `Run` that it gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from mmsimt.config.folders import RECORD, model_folder
from mmsimt.config.loading import load_experiment
from mmsimt.config.recorded import costs_by_curve, recorded_experiment
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.results import Point, load_points
from mmsimt.experiment import run as running
from mmsimt_common.errors import UserError, unknown
from mmsimt_common.progress import messages_shown

FIRST_COLUMNS = ("system", "policy", "pair", "split", "seed", "image", "BLEU", "AL_hyp")


class Run:
    """A run folder. `mmsimt.run` gives one, and `Run(folder)` opens one that is there."""

    def __init__(self, folder: str | Path, plugins: str | Iterable[str] = (), points: set[Point] | None = None) -> None:
        """`plugins` are the modules that its models may use. `points` leaves all others out of `results`."""
        self.folder = Path(folder).absolute()
        experiment = recorded_experiment(self.folder)
        if experiment is None:
            raise UserError(f"{folder} is not a run folder")
        self._experiment, self._points = experiment, points
        self._plugins = [plugins] if isinstance(plugins, str) else list(plugins)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def report(self) -> Path:
        """The report's page."""
        return self.folder / "report" / "report.html"

    @property
    def results(self) -> pd.DataFrame:
        """A row for each point. `system` is its curve's label, and `model` the key that `translator` takes."""
        costs, rows = costs_by_curve(self.folder), []
        for result in load_points(self.folder):
            if self._points is None or result.point in self._points:
                rows.append(result.scores | asdict(result.point) | {"log": result.log})
                if cost := costs.get((result.point.system, result.point.seed, result.point.pair)):
                    rows[-1] |= {
                        "model": cost.system,
                        "parameters": cost.parameters,
                        "training_seconds": cost.total_seconds,
                    }
        columns = dict.fromkeys([*FIRST_COLUMNS, *(column for row in rows for column in row)])
        frame = pd.DataFrame(rows, columns=list(columns))
        undefined = [column for column in frame if frame[column].isna().all()]
        frame = frame.astype(dict.fromkeys(undefined, float))
        return frame.sort_values(["pair", "split", "system", "image", "seed", "AL_hyp", "policy"], ignore_index=True)

    def translator(
        self, system: str | None = None, pair: str | None = None, seed: int | None = None, device: str | None = None
    ) -> Translator:
        """Of a system by its key under `systems`. By default, the first system and the first seed."""
        experiment = self._experiment
        name = next(iter(experiment.systems)) if system is None else system
        if name not in experiment.systems:
            raise unknown("system", name, experiment.systems)
        seed = experiment.seed if seed is None else seed
        folder = model_folder(self.folder, name, seed - experiment.seed)
        if seed < experiment.seed or not (folder / RECORD).exists():
            raise UserError(f"{self.folder} holds no finished {name} with the seed {seed}")
        return Translator.load(folder, device, pair, self._plugins)


def run(
    config: str | Path,
    out: str | Path,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    systems: str | Sequence[str] = (),
    device: str | None = None,
    plugins: str | Iterable[str] = (),
) -> Run:
    """As `mmsimt run`: trains and scores whatever is not done yet, and writes the report.

    `overrides` maps dotted keys to values, and a plug-in may be given as its class. `systems` keeps only those, and
    the ones that they need.
    """
    experiment = load_experiment(config, overrides or (), [systems] if isinstance(systems, str) else systems, plugins)
    with messages_shown():
        outcome = running.run(experiment, Path(out), device)
    return Run(out, experiment.plugins, outcome.points)
