"""Training one system of an experiment, after those that it depends on."""

import json
import logging
import platform
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from mmsimt.config.folders import CARD, CHECKPOINT, RECORD
from mmsimt.config.schema import Experiment, System
from mmsimt.decoding.model import Model
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.results import load_points
from mmsimt.experiment.creation import check_start, create_model
from mmsimt.experiment.datasets import make_dataset, prepare_text
from mmsimt.experiment.folder import has_started, model_folder
from mmsimt.experiment.inputs import Inputs
from mmsimt.experiment.pictures import prepare_prior
from mmsimt.experiment.provenance import Origins, check_origins, find_origins, is_outdated
from mmsimt.models.fusions import WordPrior
from mmsimt.policies import expand
from mmsimt.training.loop import Trainer
from mmsimt.training.objectives import make_objective
from mmsimt_features.errors import UserError
from mmsimt_features.files import write_text
from mmsimt_features.team import Team

log = logging.getLogger(__name__)


class Systems:
    """The systems of one experiment under one of its seeds."""

    def __init__(self, experiment: Experiment, out: Path, team: Team, device: torch.device, repeat: int = 0) -> None:
        self.experiment, self.out, self.team, self.repeat = experiment, out, team, repeat
        self.device = device
        self.seed = experiment.seed + repeat
        self._inputs: dict[str, Inputs] = {}
        self._finished: dict[str, Path] = {}

    def inputs(self, name: str) -> Inputs:
        if name not in self._inputs:
            self._inputs[name] = Inputs(self.experiment.systems[name], self.out, self.team, str(self.device))
        return self._inputs[name]

    def train(self, name: str, waiting: tuple[str, ...] = ()) -> Path:
        """The model's folder. Finished training is skipped, and unfinished training resumed."""
        if name in waiting:
            raise UserError(f"systems.{name} depends on itself: {' -> '.join([*waiting, name])}")
        if name not in self._finished:
            inputs, folder = self.inputs(name), model_folder(self.out, name, self.repeat)
            inputs.check_form(strictly="data.tokenized" in self.experiment.given(name) and not has_started(folder))
            own = [parent for parent in inputs.system.parents if parent in self.experiment.systems]
            parents = {parent: self.train(parent, (*waiting, name)) for parent in own}
            origins = find_origins(inputs, parents)
            with self.team.leader_first():
                if self.team.leads:
                    check_origins(folder, origins)
            if not (folder / RECORD).exists():
                self._fit(name, {each: Path(each) for each in inputs.system.parents} | parents, origins)
            self._finished[name] = folder
        return self._finished[name]

    def trainer(self, name: str, parents: dict[str, Path]) -> Trainer:
        """The system's data, model and objective, ready for the first update."""
        inputs, folder = self.inputs(name), model_folder(self.out, name, self.repeat)
        system = inputs.system
        start = Model.load(parents[system.init]) if system.init else None
        if start:
            check_start(inputs, start)
        with self.team.leader_first():
            vocabularies, corpus, parts = prepare_text(inputs, start, parents, folder)
        torch.manual_seed(self.seed)
        model = create_model(inputs, corpus, parts, vocabularies, start)
        objective = make_objective(model, system.training).to(self.device)
        _set_policies(model, system, objective.default_policy)
        dataset = make_dataset(inputs, model, corpus, parts)
        if system.fits_prior and isinstance(prior := model.network.fusion, WordPrior):
            prepare_prior(inputs, prior, dataset, self.seed, fit=not (folder / CHECKPOINT).exists())
            prior.train_gate()
        elif system.training.pairs:
            dataset.pairs = np.random.default_rng(self.seed).permutation(dataset.pairs)[: system.training.pairs]
        return Trainer(model, objective, dataset, self.team, self.seed)

    def _fit(self, name: str, parents: dict[str, Path], origins: Origins) -> None:
        inputs, folder = self.inputs(name), model_folder(self.out, name, self.repeat)
        log.info("Training %s", folder.name)
        validation = inputs.test_sets(inputs.data.valid)
        if inputs.data.test:
            inputs.test_sets(inputs.data.test)  # its faults, too, are better found before training
        if has_started(folder) and (folder / CARD).exists() and inputs.features:  # format 1 has no other record of it
            Model.load(folder).check_detector(inputs.features.detector, inputs.features.path)
        trainer = self.trainer(name, parents)
        trainer.fit(validation, folder)
        if self.team.leads:
            self._finish(inputs.system, folder, origins, trainer)
            _delete_outdated_results(self.out)
        self.team.wait()

    def _finish(self, system: System, folder: Path, origins: Origins, trainer: Trainer) -> None:
        record = {
            "seed": self.seed,
            "config": system.model_dump(mode="json"),
            "data": origins.files,
            "dropped": trainer.dataset.corpus.summary["dropped"],
            "pairs": len(trainer.dataset.pairs),
            "parameters": sum(parameter.numel() for parameter in trainer.model.network.parameters()),
            "seconds": round(trainer.progress.seconds),
            "device": f"{self.team.size} x {self.device.type}, {'bfloat16' if trainer.half else 'float32'}",
            "versions": {"python": platform.python_version()}
            | {name: metadata.version(name) for name in ("mmsimt", "torch", "sentencepiece", "sacrebleu")},
        }
        write_text(folder / RECORD, json.dumps(record, indent=2) + "\n")
        (folder / CHECKPOINT).unlink()


def _set_policies(model: Model, system: System, default: str | None) -> None:
    """Also refuses a policy that the model cannot follow, before training and not after."""
    pairs = [
        each.model_copy(update={"policy": system.policy_of(each.pair) or default or each.policy})
        for each in model.card.pairs
    ]
    model.card = model.card.model_copy(update={"pairs": tuple(pairs)})
    settings = [setting for specs in (system.curves or {}).values() for sweep in specs for setting in expand(sweep)]
    for direction in pairs:
        for spec in (None, *settings):
            Translator(model.for_pair(direction.pair)).policy(spec)


def _delete_outdated_results(out: Path) -> None:
    """Scores of models whose parent was trained again would be compared with the new parent's."""
    folders = [card.parent for card in (out / "models").glob(f"*/{CARD}")]
    if outdated := {Model.load(folder).digest() for folder in folders if is_outdated(folder)}:
        for result in load_points(out):
            if result.origin.model in outdated:
                result.delete()
