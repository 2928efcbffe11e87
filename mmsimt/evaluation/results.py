"""A run's results: for each point of each curve, a SimulEval log and, beside it, a JSON file of its scores."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, create_model

from mmsimt.config.folders import read_versioned
from mmsimt.evaluation import latency, statistics
from mmsimt.evaluation.logs import Instance, read_log, write_log
from mmsimt.evaluation.scores import score
from mmsimt_features.errors import UserError, unknown
from mmsimt_features.files import write_text

FORMAT = 1
IMAGES = ("right", "shuffled", "none")


@dataclass(frozen=True)
class Point:
    """One system decoding one split with one policy."""

    system: str  # the curve's label
    policy: str
    split: str  # "valid", "test", or another test set's name
    seed: int
    image: str  # one of IMAGES; a text-only system has "none"
    pair: str

    def __post_init__(self) -> None:
        if self.image not in IMAGES:
            raise unknown("image condition", self.image, IMAGES)


@dataclass(eq=False)
class Result:
    """A stored point."""

    point: Point
    run_dir: Path
    log: Path
    scores: dict[str, Any]
    tokenized: bool
    fingerprint: str  # of the sources and references, in order
    sentence_statistics: np.ndarray
    model: str | None  # the digest of the weights that wrote it

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The bootstrap samples of BLEU and of AL_hyp."""
        return statistics.resample(self.sentence_statistics)

    @property
    def consecutive(self) -> bool:
        """Whether it writes only once it has read everything, which is when YAAL has no word to count."""
        return self.scores["AL_hyp"] is not None and self.scores["YAAL"] is None

    def instances(self) -> list[Instance]:
        return read_log(self.log)

    def delete(self) -> None:
        self.log.with_suffix(".json").unlink()
        self.log.unlink(missing_ok=True)


def save_point(run_dir: Path, point: Point, instances: Sequence[Instance], model: str | None = None) -> dict[str, Any]:
    """Returns the scores. The JSON file goes first and comes back last, so a point is either whole or absent."""
    scores = score(instances)
    record = {
        "format": FORMAT,
        "point": asdict(point),
        "model": model,
        "scores": scores,
        "tokenized": instances[0].tokenized,
        "fingerprint": _digest([(instance.source, instance.reference) for instance in instances]),
        "sentence_statistics": statistics.sentence_statistics(instances).tolist(),
    }
    path = _path(run_dir, point)
    path.unlink(missing_ok=True)
    write_log(path.with_suffix(".log"), instances)
    write_text(path, json.dumps(record, separators=(",", ":")) + "\n")
    return scores


def has_point(run_dir: Path, point: Point, sentences: Sequence[tuple[str, str]] | None = None) -> bool:
    """Whether the point is stored and, if `sentences` are given, was scored on those pairs."""
    path = _path(run_dir, point)
    return path.is_file() and (sentences is None or _load(run_dir, path).fingerprint == _digest(sentences))


def of_other_models(run_dir: Path, points: Sequence[Point], model: str) -> list[Result]:
    """The stored results that lie on the curves of `points`, but came from other weights."""
    curves = {(point.system, point.seed, point.pair) for point in points}
    return [
        result
        for result in load_points(run_dir)
        if (result.point.system, result.point.seed, result.point.pair) in curves and result.model not in (None, model)
    ]


def load_points(run_dir: Path) -> list[Result]:
    """Every stored point of a run, in the order of the files' names. The logs are read only on demand."""
    return [_load(run_dir, path) for path in sorted((run_dir / "results").glob("[!.]*.json"))]


_Scores = create_model(  # type: ignore[call-overload]
    "_Scores",
    unit=(Literal["word", "piece", "ms"], ...),
    sentences=(int, ...),
    signature=(str, ...),
    **dict.fromkeys(("BLEU", "chrF", "length_ratio", "empty", *latency.METRICS), (float | None, ...)),
)


class _Record(BaseModel):
    point: Point
    model: str | None = None
    scores: dict[str, Any]
    tokenized: bool
    fingerprint: str
    sentence_statistics: list[Any]  # numpy checks these faster


def _load(run_dir: Path, path: Path) -> Result:
    stored = read_versioned(path, FORMAT)
    try:
        record = _Record.model_validate(stored)
        sentences = _Scores.model_validate(record.scores).sentences
        rows = np.array(record.sentence_statistics, dtype=float).reshape(sentences, statistics.COLUMNS)
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a readable result. Delete it, and evaluate again.") from error
    log = path.with_suffix(".log")
    return Result(record.point, run_dir, log, record.scores, record.tokenized, record.fingerprint, rows, record.model)


def file_name(*labels: object) -> str:
    """Users' labels as a short name that is safe on any file system. Different labels may give the same name."""
    return re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, labels)).lower())[:80].strip("-")


def _path(run_dir: Path, point: Point) -> Path:
    readable = file_name(point.system, point.policy, point.split, point.image, "seed", point.seed)
    return run_dir / "results" / f"{readable}-{_digest(astuple(point))}.json"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
