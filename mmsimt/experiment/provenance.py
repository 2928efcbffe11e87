"""What a model was made from, by content. It counts as trained only while all of that is as it was."""

import json
from pathlib import Path

import safetensors.torch
from pydantic import BaseModel, ValidationError

from mmsimt.config.checks import plugged_classes
from mmsimt.config.folders import CARD, RECORD, find_model, model_folder
from mmsimt.config.parts import OBJECTIVES
from mmsimt.config.schema import Experiment, SystemConfig
from mmsimt.data.rewrites import rules_file
from mmsimt.experiment.folder import has_started, started_folders
from mmsimt.experiment.inputs import Inputs
from mmsimt.models.model import WEIGHTS
from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum, write_text
from mmsimt_common.source import class_digest

INPUTS = "inputs.json"
FIRST_FORMAT = "data.json"  # held only the checksums of the training and validation text


class Origins(BaseModel):
    """An entry that is None or absent is not known, and is filled in when it is first seen."""

    files: dict[str, str] = {}
    pictures: str | None = None
    parents: dict[str, str] = {}  # the weights of other models of the run, by folder
    models: dict[str, str] = {}  # those of models outside it, by name
    code: dict[str, str] = {}  # of its plug-ins, by import path


def find_origins(inputs: Inputs, parents: dict[str, Path]) -> Origins:
    """`parents` are the folders of those that belong to the run."""
    system = inputs.system
    files = {name: checksum(path) for name, path in inputs.training_files().items()}
    if system.training.rewrites:
        files["training.rewrites"] = checksum(rules_file(system.training.rewrites))
    outside = {name: _weights_of(name) for name in system.parents if name not in parents}
    return Origins(
        files=files,
        pictures=inputs.training_pictures(),
        parents={folder.name: checksum(folder / WEIGHTS) for folder in parents.values()},
        models={name: weights for name, weights in outside.items() if weights},
        code={path: class_digest(kind) for path, kind in plugged_classes(system).items()} | inputs.detector_code(),
    )


def check_origins(folder: Path, now: Origins) -> None:
    """Records them for a model that has not started. For one that has, refuses any change."""
    if has_started(folder):
        then = _read(folder)
        changed = [name for name, value in then.files.items() if now.files.get(name, value) != value]
        changed += [f"the model {name}" for name, value in then.parents.items() if now.parents.get(name) != value]
        changed += [f"the model {name}" for name, value in then.models.items() if now.models.get(name, value) != value]
        changed += [f"the code of {name}" for name, value in then.code.items() if now.code.get(name, value) != value]
        if then.pictures not in (None, now.pictures):
            changed.append("the set of training and validation pictures, or their features,")
        if changed:
            raise UserError(
                f"{' and '.join(changed[:3])} has changed since {folder} was trained on it. "
                f"Put it back, delete {folder} to train it again, or give another --out."
            )
        now.models = then.models | now.models
        if now == then:
            return
    elif (folder / CARD).exists() and not (folder / INPUTS).exists() and not (folder / FIRST_FORMAT).exists():
        raise UserError(f"{folder} holds a model that this run did not train. Move it, or give another --out.")
    _write(folder, now)


def is_outdated(folder: Path) -> bool:
    """Whether a model of the run that it descends from has been trained again, with another outcome."""
    if not has_started(folder):
        return False
    parents = [(folder.with_name(name), weights) for name, weights in _read(folder).parents.items()]
    finished = [(parent, weights) for parent, weights in parents if (parent / RECORD).exists()]
    return any(checksum(parent / WEIGHTS) != weights or is_outdated(parent) for parent, weights in finished)


def adopt_first_format(out: Path, recorded: Experiment) -> None:
    """Format 1 did not record parents, so those that lie in the folder now are taken for them."""
    for name, system in recorded.systems.items():
        for repeat, folder in started_folders(out, name).items():
            if (folder / INPUTS).exists():
                continue
            parents = {each: model_folder(out, each, repeat) for each in system.parents if each in recorded.systems}
            weights = {parent.name: _as_parent(parent, folder, system, each) for each, parent in parents.items()}
            _write(folder, Origins(files=_parse(folder / FIRST_FORMAT), parents=weights))


def _as_parent(parent: Path, child: Path, system: SystemConfig, name: str) -> str:
    if not (parent / RECORD).exists():
        return "deleted"
    frozen = system.training.objective in OBJECTIVES.built_in and system.freezes_translator
    if name == system.init and frozen and (child / WEIGHTS).exists():
        theirs, ours = (
            safetensors.torch.load_file(each / WEIGHTS)["target_embedding.weight"] for each in (parent, child)
        )
        if not theirs.allclose(ours, atol=1e-5):
            return "trained again"
    return checksum(parent / WEIGHTS)


def _weights_of(model: str) -> str | None:
    try:
        return checksum(find_model(model)[0] / WEIGHTS)
    except (UserError, FileNotFoundError):  # it is needed only while training goes on, which reports it
        return None


def _read(folder: Path) -> Origins:
    try:
        return Origins.model_validate(_parse(folder / INPUTS))
    except ValidationError:
        raise UserError(f"{folder / INPUTS} is damaged") from None


def _parse(path: Path) -> dict:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        raise UserError(f"{path} is missing or damaged, so what {path.parent} was trained on is not known") from None


def _write(folder: Path, origins: Origins) -> None:
    write_text(folder / INPUTS, origins.model_dump_json(indent=2) + "\n")
