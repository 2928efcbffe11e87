"""The run folder, and the record of the config that it was made from."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from mmsimt.config.checks import modules_in
from mmsimt.config.folders import CHECKPOINT, RECORD, RUN_FORMAT, RUN_RECORD, model_folder
from mmsimt.config.options import validate
from mmsimt.config.recorded import recorded_experiment
from mmsimt.config.schema import Experiment, SystemConfig
from mmsimt.config.trees import changes, merge, nested
from mmsimt_common.errors import UserError
from mmsimt_common.files import write_text

log = logging.getLogger(__name__)

# These keys change nothing that was trained, so they may differ when a run goes on.
_FREE: tuple[str, ...] = ("curves", "image_ablation", "data.test_sets")
_FREE += ("training.checkpoint_minutes", "training.tensorboard", "training.compile")
# These only say where inputs lie. A model's record holds what they were.
_PLACES = ("data.root", "features.file", "features.images")


def has_started(folder: Path) -> bool:
    return (folder / CHECKPOINT).exists() or (folder / RECORD).exists()


def started_folders(out: Path, name: str) -> dict[int, Path]:
    """By repeat."""
    later = {path.suffix[1:]: path for path in (out / "models").glob(f"{name}.*")}
    folders = {0: model_folder(out, name)}
    folders |= {int(count) - 1: path for count, path in later.items() if count.isdecimal()}
    return {repeat: folder for repeat, folder in folders.items() if has_started(folder)}


@contextmanager
def lock(out: Path) -> Iterator[None]:
    """Keeps other runs out of the folder."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(out / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"Another run is writing to {out}. Wait for it, or give another --out.") from None
    with held:
        yield


def go_on(out: Path, new: Experiment) -> Experiment:
    """The experiment to run in this folder. Refuses a config that differs in anything already trained."""
    old = recorded_experiment(out) or new
    started = [name for name in new.systems if name in old.systems and started_folders(out, name)]
    for name in new.systems:
        if name not in started and (reason := new.ignored_option(name)):
            raise UserError(reason)
    problems = [f"seed was {old.seed} and is now {new.seed}"] if _any_started(out, old) and old.seed != new.seed else []
    systems = dict(new.systems)
    for name in started:
        systems[name], own = _with_recorded_defaults(name, old, new)
        problems += own
    if problems:
        raise UserError(f"{out} holds a run of another config: {'; '.join(problems[:5])}. Give another --out.")
    return new.model_copy(update={"systems": systems})


def record_experiment(out: Path, new: Experiment) -> None:
    """Keeps the trained systems that the config no longer lists."""
    old = recorded_experiment(out) or new
    started = {name: system for name, system in old.systems.items() if started_folders(out, name)}
    # The first trained system stands for the folder, and running a few others must not change which that is.
    systems = started | new.systems if started.keys() - new.systems.keys() else new.systems
    record = {
        "format": RUN_FORMAT,
        "config": new.model_copy(update={"systems": systems}).model_dump(mode="json"),
        "given": {name: (new if name in new.systems else old).given(name) for name in systems},
    }
    write_text(out / RUN_RECORD, json.dumps(record, indent=2) + "\n")


def _any_started(out: Path, experiment: Experiment) -> bool:
    return any(started_folders(out, name) for name in experiment.systems)


def _with_recorded_defaults(name: str, old: Experiment, new: Experiment) -> tuple[SystemConfig, list[str]]:
    """A key that neither config gives keeps its recorded value, should its default have changed since."""
    settings: dict[str, Any] = new.systems[name].model_dump(mode="json")
    given, problems = {*old.given(name), *new.given(name)}, []
    free = _FREE if old.systems[name].wants_pictures else (*_FREE, "features")
    # The test set as a whole differs only where one was added or removed.
    for key, before, after in changes(old.systems[name].model_dump(mode="json"), settings):
        if _among(key, free) or key == "data.test" or (key in _PLACES and before and after):
            continue
        names_code = modules_in(nested(key, before))  # the record may be anyone's, and must not choose code to run
        if names_code or _among(key, given) or any(each.startswith(f"{key}.") for each in given):
            problems.append(f"systems.{name}.{key} was {before!r} and is now {after!r}")
        else:
            log.info("systems.%s.%s stays %r, as when the run began", name, key, before)
            settings = merge(settings, nested(key, before))
    return new.systems[name] if problems else validate(SystemConfig, settings, f"systems.{name}"), problems


def _among(key: str, keys: Any) -> bool:
    return any(key == each or key.startswith(f"{each}.") for each in keys)
