"""Training one system of an experiment, after those that it depends on."""

import functools
import hashlib
import json
import logging
import platform
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from mmsimt.config.loading import differences
from mmsimt.config.schema import Experiment, System
from mmsimt.data.batching import Dataset
from mmsimt.data.corpus import Corpus, Files, Vocabularies, checksum, learn_vocabularies, read_rows
from mmsimt.data.moses import learn_casing
from mmsimt.decoding.model import Card, Model
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.testset import StoredImages
from mmsimt.experiment.folder import RECORD, has_started, model_folder
from mmsimt.experiment.inputs import Inputs
from mmsimt.experiment.synthetic import translate_file
from mmsimt.policies import expand
from mmsimt.training.loop import CHECKPOINT, Trainer
from mmsimt.training.objectives import make_objective
from mmsimt_features.errors import UserError
from mmsimt_features.files import write_text
from mmsimt_features.lines import read_lines
from mmsimt_features.team import Team

log = logging.getLogger(__name__)

# Fine-tuning may change these, and nothing else of the architecture.
_TUNABLE = {"dropout", "word_dropout", "image_dropout", "action_head", "fusion"}


class Systems:
    """The systems of one experiment under one of its seeds."""

    def __init__(self, experiment: Experiment, out: Path, team: Team, device: torch.device, repeat: int = 0) -> None:
        self.experiment, self.out, self.team, self.repeat = experiment, out, team, repeat
        self.device = device
        self.seed = experiment.seed + repeat
        self._inputs: dict[str, Inputs] = {}
        self._checksum = functools.cache(checksum)  # systems share their text, which may be gigabytes

    def inputs(self, name: str) -> Inputs:
        if name not in self._inputs:
            self._inputs[name] = Inputs(self.experiment.systems[name], self.out, self.team, str(self.device))
        return self._inputs[name]

    def train(self, name: str, waiting: tuple[str, ...] = ()) -> Path:
        """The model's folder. Finished training is skipped, and unfinished training resumed."""
        if name in waiting:
            raise UserError(f"systems.{name} depends on itself: {' -> '.join([*waiting, name])}")
        system, folder = self.experiment.systems[name], model_folder(self.out, name, self.repeat)
        inputs = self.inputs(name)
        with self.team.leader_first():
            checksums = _check_data(inputs, folder, self._checksum) if self.team.leads else {}
        if (folder / RECORD).exists():
            return folder
        parents = {
            parent: self.train(parent, (*waiting, name)) if parent in self.experiment.systems else Path(parent)
            for parent in system.parents
        }
        log.info("Training %s", folder.name)
        validation = inputs.test_set(inputs.data.valid)
        if inputs.data.test:
            inputs.test_set(inputs.data.test)  # its faults, too, are better found before training
        trainer = self.trainer(name, parents)
        trainer.fit(validation, folder)
        if self.team.leads:
            self._finish(system, folder, checksums, trainer)
        self.team.wait()
        return folder

    def trainer(self, name: str, parents: dict[str, Path]) -> Trainer:
        """The system's data, model and objective, ready for the first update."""
        inputs, folder = self.inputs(name), model_folder(self.out, name, self.repeat)
        system = inputs.system
        start = Model.load(parents[system.init]) if system.init else None
        features = inputs.features
        with self.team.leader_first():
            cache = self.out / "cache"
            vocabularies = start.vocabularies if start else learn_vocabularies(inputs.train, inputs.data, cache)
            parts = self._training_files(inputs, parents, folder)
            dataset = self._dataset(inputs, Corpus.prepare(parts, inputs.data, vocabularies, cache), vocabularies)
        torch.manual_seed(self.seed)
        model = _create(inputs, dataset, start)
        if start and features and model.card.detector:
            start.check_detector(features.detector, features.path)
        objective = make_objective(model, system.training)
        model.card = model.card.model_copy(update={"policy": system.policy or objective.default_policy})
        sweeps = [sweep for specs in (system.curves or {}).values() for sweep in specs]
        for spec in [None, *(setting for sweep in sweeps for setting in expand(sweep))]:
            Translator(model).policy(spec)  # one that the model cannot follow is refused before training, not after
        return Trainer(model, objective.to(self.device), dataset, self.team, self.seed)

    def _dataset(self, inputs: Inputs, corpus: Corpus, vocabularies: Vocabularies) -> Dataset:
        dataset = Dataset(corpus, vocabularies, inputs.data.unit, np.arange(len(corpus)))
        if inputs.features is not None:
            dataset.pairs, rows = inputs.join_images(corpus.image_names(), inputs.data.train)
            log.info("%s of them have an image", f"{(rows >= 0).sum():,}")
            if inputs.system.model.fusion != "none":
                dataset.features, dataset.image_rows = inputs.features, rows
        if sample := inputs.system.training.pairs:
            dataset.pairs = np.random.default_rng(self.seed).permutation(dataset.pairs)[:sample]
        return dataset

    def _training_files(self, inputs: Inputs, parents: dict[str, Path], folder: Path) -> list[Files]:
        data, config = inputs.data, inputs.system.training

        def named(kind: str, writer: Translator, *files: Path | None) -> Path:
            """Until training starts the config may change, and then what was written must not be used again."""
            origin = [writer.model.digest(), config.distillation, *(self._checksum(path) for path in files if path)]
            return folder / f"{kind}-{hashlib.sha256(' '.join(origin).encode()).hexdigest()[:8]}.txt"

        replaced = config.teacher and config.distillation == "closest"
        parts = [] if replaced else inputs.train
        if config.teacher:
            teacher = self._translator(parents[config.teacher], data.source, data.target, data.tokenized)
            for part in inputs.train:
                deque(read_rows([part]), 0)  # files of unequal length are better found before translating
                images = None
                if teacher.model.card.detector and inputs.features and part.images:
                    teacher.model.check_detector(inputs.features.detector, inputs.features.path)
                    images = StoredImages(inputs.features, inputs.features.rows(read_lines(part.images)))
                parts.append(part._replace(target=named("distilled", teacher, *part)))
                translate_file(teacher, part.source, images, parts[-1].target, part.target if replaced else None)
        if reverse := config.back_translation:
            translator = self._translator(parents[reverse.model], data.target, data.source, data.tokenized)
            for name in reverse.text:
                parts.append(Files(named("back-translated", translator, data.path(name)), data.path(name)))
                translate_file(translator, parts[-1].target, None, parts[-1].source)
        return parts

    def _translator(self, path: Path, source: str, target: str, tokenized: bool) -> Translator:
        translator = Translator.load(path, str(self.device))
        card = translator.model.card
        if (card.source, card.target, card.tokenized) != (source, target, tokenized):
            raise UserError(
                f"{path} translates {card.source} to {card.target} with tokenized={card.tokenized}, "
                f"but {source} to {target} with tokenized={tokenized} is needed"
            )
        return translator

    def _finish(self, system: System, folder: Path, checksums: dict[str, str], trainer: Trainer) -> None:
        record = {
            "seed": self.seed,
            "config": system.model_dump(mode="json"),
            "data": checksums,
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


def _check_data(inputs: Inputs, folder: Path, digest_of: Callable[[Path], str]) -> dict[str, str]:
    """The checksums of the text that a model is trained and validated on. It must not change under the model."""
    data = inputs.data
    names = [name for split in (data.train, data.valid) for name in (*split.source, *split.target, *split.images)]
    path = folder / "data.json"
    checksums = {data.relative(name): digest_of(data.path(name)) for name in names}
    if has_started(folder):
        recorded = json.loads(path.read_bytes())
        if changed := [name for name, digest in checksums.items() if recorded.get(name) != digest]:
            raise UserError(
                f"{data.path(changed[0])} has changed since {folder} was trained on it. Give another --out."
            )
    else:
        write_text(path, json.dumps(checksums, indent=2) + "\n")
    return checksums


def _create(inputs: Inputs, dataset: Dataset, start: Model | None) -> Model:
    """A model with random weights, or with those of `start` wherever it has them."""
    data, corpus, config = inputs.data, dataset.corpus, inputs.system.model
    source_units = corpus.summary["source_words"] if data.unit == "word" else len(corpus.source.pieces) - len(corpus)
    card = Card(
        source=data.source,
        target=data.target,
        tokenized=data.tokenized,
        unit=data.unit,
        model=config,
        policy=start.card.policy if start else "consecutive",
        length_ratio=source_units / len(corpus.target.pieces),
        detector=dataset.features.detector if dataset.features else None,
    )
    casing = learn_casing(read_lines(data.path(data.cased)), data.target) if data.cased else {}
    if start is None:
        return replace(Model.create(card, dataset.vocabularies), casing=casing)
    old, new = (each.model_dump(exclude=_TUNABLE) for each in (start.card.model, config))
    if changes := list(differences(old, new, "model")):
        raise UserError(f"init: {inputs.system.init} has another architecture: {'; '.join(changes)}")
    same_action = start.card.model.action_head == config.action_head
    heads = tuple(head for head in start.card.heads if head != "action" or same_action)
    model = Model.create(card.model_copy(update={"heads": heads}), dataset.vocabularies)
    model.casing = casing or start.casing
    own = model.network.state_dict()
    inherited = {name: weight for name, weight in start.network.state_dict().items() if name in own}
    model.network.load_state_dict(own | inherited)
    return model
