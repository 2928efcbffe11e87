"""Where models lie: shipped, in a folder of their own, or inside a run folder."""

import json
from pathlib import Path
from typing import Any

from mmsimt_features.errors import UserError, unknown

CARD = "model.json"
RUN_RECORD = "run.json"
RUN_FORMAT = 1
SHIPPED = Path(__file__).parents[1] / "pretrained"


def shipped_models() -> list[str]:
    return sorted(card.parent.name for card in SHIPPED.glob(f"*/{CARD}"))


def find_model(name: str | Path) -> Path:
    """A run folder stands for the first of its systems that has been trained."""
    path = Path(name)
    if (path / CARD).is_file():
        return path
    if (path / RUN_RECORD).is_file():
        match read_versioned(path / RUN_RECORD, RUN_FORMAT):
            case {"config": {"systems": dict(systems)}}:
                for system in systems:
                    if (path / "models" / system / CARD).is_file():
                        return path / "models" / system
            case _:
                raise UserError(f"{path / RUN_RECORD} is damaged: it lists no systems")
        raise UserError(f"The run folder {path} holds no trained model yet")
    if str(name) in shipped_models():
        return SHIPPED / name
    raise UserError(f"{unknown('model', str(name), shipped_models())}, or the path of a model folder or a run folder")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        too_new = record["format"] > newest
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged, or was not written by mmsimt") from None
    if too_new:
        raise UserError(f"{path} has format {record['format']}, and this release reads up to {newest}. Upgrade mmsimt.")
    return record
