"""Training one system of an experiment, after those that it depends on."""

import logging
from pathlib import Path

import numpy as np
import torch

from mmsimt.config.checks import plugged_classes
from mmsimt.config.folders import CARD, CHECKPOINT, RECORD, model_folder
from mmsimt.config.parts import POLICIES
from mmsimt.config.schema import Experiment, SystemConfig
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.results import load_points
from mmsimt.experiment.datasets import make_dataset, prepare_text
from mmsimt.experiment.folder import has_started
from mmsimt.experiment.inputs import Inputs
from mmsimt.experiment.pictures import prepare_added_fusion
from mmsimt.experiment.provenance import Origins, check_origins, find_origins, is_outdated
from mmsimt.experiment.record import count_parameters, finish
from mmsimt.experiment.threshold import set_thresholds
from mmsimt.experiment.warm_start import create_model, load_start
from mmsimt.models.model import Model
from mmsimt.policies import expand
from mmsimt.training.loop import Trainer
from mmsimt_common.processes import Team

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
            system, plugins = self.experiment.systems[name], self.experiment.plugins
            self._inputs[name] = Inputs(system, self.out, self.team, str(self.device), plugins)
        return self._inputs[name]

    def train(self, name: str) -> Path:
        """The model's folder. Finished training is skipped, and unfinished training resumed."""
        if name not in self._finished:
            inputs, folder = self.inputs(name), model_folder(self.out, name, self.repeat)
            inputs.check_form(strictly="data.tokenized" in self.experiment.given(name) and not has_started(folder))
            own = [parent for parent in inputs.system.parents if parent in self.experiment.systems]
            parents = {parent: self.train(parent) for parent in own}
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
        start = load_start(inputs, parents)
        with self.team.leader_first():
            vocabularies, corpus, parts = prepare_text(inputs, start, parents, folder)
        torch.manual_seed(self.seed)
        model = create_model(inputs, corpus, parts, vocabularies, start)
        objective = system.training.objective_class(model, system.training).to(self.device)
        objective.cache = self.out / "cache"
        model.network.to(self.device)  # a pretrained translator is no part of the objective
        _set_policies(model, system, objective.default_policy)
        dataset = make_dataset(inputs, model, corpus, parts)
        if system.fits_fusion:
            model.network.fusion.unfreeze()
        if model.network.fusion.added_later and dataset.pictures:
            prepare_added_fusion(inputs, model.network, dataset, self.seed, resumed=(folder / CHECKPOINT).exists())
        elif system.training.pairs:
            dataset.pairs = np.random.default_rng(self.seed).permutation(dataset.pairs)[: system.training.pairs]
        return Trainer(model, objective, dataset, self.team, self.seed, plugged=bool(plugged_classes(system)))

    def _fit(self, name: str, parents: dict[str, Path], origins: Origins) -> None:
        inputs, folder = self.inputs(name), model_folder(self.out, name, self.repeat)
        log.info("Training %s", folder.name)
        # The test sets' faults, too, are better found before training.
        test_sets = {split: inputs.test_sets(split) for split in inputs.data.splits if split != "train"}
        if has_started(folder) and (folder / CARD).exists() and inputs.features:  # format 1 has no other record of it
            Model.load(folder, inputs.plugins).check_detector(inputs.features.detector, inputs.features.path)
        trainer = self.trainer(name, parents)
        learning = sum(parameter.numel() for parameter in trainer.parameters)
        log.info("%s parameters, of which %s learn", f"{count_parameters(trainer.objective):,}", f"{learning:,}")
        trainer.fit(test_sets["valid"], folder)
        if self.team.leads:
            curves = {}
            if inputs.system.lag:
                model = Model.load(folder, inputs.plugins)
                model.network.to(self.device)
                curves = set_thresholds(model, inputs.system, test_sets["valid"])
                model.save(folder)
            finish(folder, inputs.system, origins, trainer, curves)
            _delete_outdated_results(self.out, inputs.plugins)
        self.team.wait()


def _set_policies(model: Model, system: SystemConfig, of_objective: str | type | None) -> None:
    """Also refuses a policy that the model cannot follow, before training and not after."""
    default = POLICIES.name_of(of_objective or "")
    pairs = [
        each.model_copy(update={"policy": system.policy_of(each.pair) or default or each.policy})
        for each in model.card.pairs
    ]
    model.card = model.card.model_copy(update={"pairs": tuple(pairs)})
    settings = [setting for specs in (system.curves or {}).values() for sweep in specs for setting in expand(sweep)]
    if system.lag:
        settings.append("gsimt")
    for direction in pairs:
        for spec in (None, *settings):
            Translator(model.for_pair(direction.pair)).policy(spec)


def _delete_outdated_results(out: Path, plugins: frozenset[str]) -> None:
    """Scores of models whose parent was trained again would be compared with the new parent's."""
    folders = [card.parent for card in (out / "models").glob(f"*/{CARD}")]
    if outdated := {Model.load(folder, plugins).digest() for folder in folders if is_outdated(folder)}:
        for result in load_points(out):
            if result.origin.model in outdated:
                result.delete()
