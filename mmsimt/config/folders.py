"""Where models lie: shipped, in a folder of their own, or inside a run folder."""

import json
from pathlib import Path
from typing import Any

from mmsimt_common.errors import UserError, unknown

CARD = "model.json"
CHECKPOINT = "checkpoint.pt"
HISTORY = "metrics.jsonl"
RECORD = "record.json"  # in a model's folder; written last, so it also says that training has finished
RUN_RECORD = "run.json"
RUN_FORMAT = 2
HUB = "hf:"  # begins the name of a pretrained translator, which has no folder of ours
SHIPPED = Path(__file__).parents[1] / "pretrained"


def shipped_models() -> dict[str, tuple[Path, str | None]]:
    """Each name's folder and pair. A model with several pairs also has a name for each, such as multi30k-en-de."""
    names: dict[str, tuple[Path, str | None]] = {}
    for card in sorted(SHIPPED.glob(f"*/{CARD}")):
        pairs = [f"{pair['source']}-{pair['target']}" for pair in json.loads(card.read_bytes()).get("pairs", ())]
        names[card.parent.name] = (card.parent, None)
        names |= {f"{card.parent.name}-{pair}": (card.parent, pair) for pair in pairs if len(pairs) > 1}
    return names


def is_pretrained(name: str | Path) -> bool:
    return str(name).startswith(HUB)


def find_model(name: str | Path) -> tuple[Path, str | None]:
    """The folder, and the pair if the name gives one. A run folder stands for the first of its trained systems."""
    path = Path(name)
    if (path / CARD).is_file():
        return path, None
    if (path / RUN_RECORD).is_file():
        for folder in system_folders(path):
            if (folder / CARD).is_file():
                return folder, None
        raise UserError(f"The run folder {path} holds no trained model yet")
    if str(name) in (shipped := shipped_models()):
        return shipped[str(name)]
    raise UserError(f"{unknown('model', str(name), shipped)}, the path of a model folder or a run folder, or {HUB}NAME")


def model_folder(run: Path, system: str, repeat: int = 0) -> Path:
    return run / "models" / (f"{system}.{repeat + 1}" if repeat else system)


def system_folders(run: Path) -> list[Path]:
    match read_versioned(run / RUN_RECORD, RUN_FORMAT):
        case {"config": {"systems": dict(systems)}}:
            return [model_folder(run, system) for system in systems]
    raise UserError(f"{run / RUN_RECORD} is damaged: it lists no systems")


def unfinished(name: str | Path) -> Path | None:
    """The folder of the model that this name stands for, or will stand for, if its training has not ended."""
    if is_pretrained(name):
        return None
    path, (found, _) = Path(name), find_model(name)
    if found != path and (path / RUN_RECORD).is_file():
        first = system_folders(path)[0]
        return None if (first / RECORD).exists() else first
    in_training = any((found / file).exists() for file in (CHECKPOINT, HISTORY))
    return found if in_training and not (found / RECORD).exists() else None


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        too_new = record["format"] > newest
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged, or was not written by mmsimt") from None
    if too_new:
        raise UserError(f"{path} has format {record['format']}, and this release reads up to {newest}. Upgrade mmsimt.")
    return record
