"""The run folder, and the record of what it holds."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from mmsimt.config.folders import RUN_FORMAT, RUN_RECORD, read_versioned
from mmsimt.config.loading import differences, validate
from mmsimt.config.schema import Experiment, System
from mmsimt.training.loop import CHECKPOINT
from mmsimt_features.errors import UserError
from mmsimt_features.files import write_text

RECORD = "record.json"  # in a model's folder; written last, so it also says that training has finished

# These keys change nothing that was trained, so they may differ when a run goes on.
_FREE: dict[str, Any] = {"curves": True, "image_ablation": True, "training": {"checkpoint_minutes", "tensorboard"}}


def model_folder(out: Path, name: str, repeat: int = 0) -> Path:
    return out / "models" / (f"{name}.{repeat + 1}" if repeat else name)


def has_started(folder: Path) -> bool:
    return (folder / CHECKPOINT).exists() or (folder / RECORD).exists()


@contextmanager
def claim(out: Path, experiment: Experiment) -> Iterator[None]:
    """Keeps other runs out of the folder, and refuses a config that differs in anything already trained."""
    out.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another run is writing to {out}. Wait for it, or give another --out.") from None
    try:
        config = experiment.model_dump(mode="json")
        if (out / RUN_RECORD).exists():
            config = _continue(out, read_versioned(out / RUN_RECORD, RUN_FORMAT).get("config"), experiment)
        write_text(out / RUN_RECORD, json.dumps({"format": RUN_FORMAT, "config": config}, indent=2) + "\n")
        yield
    finally:
        lock.release()


def _continue(out: Path, recorded: Any, new: Experiment) -> dict[str, Any]:
    """The new config, with those trained systems of the old one that it no longer lists."""
    old = validate(Experiment, recorded, str(out / RUN_RECORD))
    started = {name: system for name, system in old.systems.items() if has_started(model_folder(out, name))}

    def fixed(seed: int, systems: dict[str, System]) -> dict[str, Any]:
        shared = [name for name in started if name in new.systems]
        return {
            "seed": seed,
            "systems": {name: systems[name].model_dump(mode="json", exclude=_FREE) for name in shared},
        }

    if started and (changes := list(differences(fixed(old.seed, started), fixed(new.seed, new.systems)))):
        raise UserError(f"{out} holds a run of another config: {'; '.join(changes[:5])}. Give another --out.")
    kept = {name: system for name, system in started.items() if name not in new.systems}
    # The first trained system stands for the folder, and running a few others must not change which that is.
    systems = started | new.systems if kept else new.systems
    return new.model_copy(update={"systems": systems}).model_dump(mode="json")
