"""A run's results: for each point of each curve, a SimulEval log and, beside it, a JSON file of its scores."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, create_model

from mmsimt.config.folders import read_versioned
from mmsimt.evaluation import statistics
from mmsimt.evaluation.logs import Instance, read_log, write_log
from mmsimt.evaluation.metrics import Metrics, latency
from mmsimt.evaluation.origin import Origin, fingerprint
from mmsimt.evaluation.scores import score_with_parts
from mmsimt_common.errors import UserError, unknown
from mmsimt_common.files import digest, replacing, write_text
from mmsimt_common.source import class_digest

FORMAT = 2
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
    sentence_statistics: np.ndarray
    origin: Origin
    metrics: dict[str, str]  # the specs of its further scores, each with a digest of its code
    parts: dict[str, np.ndarray]  # [sentence, 2], for those that can be resampled
    axis: str = "BLEU"  # the score that `samples` are of

    @cached_property
    def samples(self) -> tuple[np.ndarray, np.ndarray]:
        """The bootstrap samples of its axis and of AL_hyp."""
        bleu, lags = statistics.resample(self.sentence_statistics)
        return bleu if self.axis == "BLEU" else statistics.resample_ratio(self.parts[self.axis]), lags

    @property
    def sentence_scores(self) -> np.ndarray:
        if self.axis == "BLEU":
            return statistics.sentence_bleu(self.sentence_statistics)
        above, below = self.parts[self.axis].T
        return above / np.where(below, below, 1)

    def on_axis(self, axis: str) -> "Result":
        if axis != "BLEU" and axis not in self.parts:
            raise UserError(
                f"{self.point.system} under {self.point.policy} has no scores by sentence for {axis}. "
                f"It has: {', '.join(['BLEU', *self.parts])}. Score it again with --metric, or `metrics` in its config."
            )
        return replace(self, axis=axis)

    @property
    def consecutive(self) -> bool:
        """Whether it writes only once it has read everything, which is when YAAL has no word to count."""
        return self.scores["LAAL"] is not None and self.scores["YAAL"] is None

    def on_pictured(self, flags: str) -> "Result":
        """With its samples drawn only from the sentences that are flagged 1."""
        kept = np.array(list(flags)) == "1"
        parts = {spec: rows[kept] for spec, rows in self.parts.items()}
        return replace(self, sentence_statistics=self.sentence_statistics[kept], parts=parts)

    def instances(self) -> list[Instance]:
        return read_log(self.log)

    def delete(self) -> None:
        self.log.with_suffix(".json").unlink()
        self.log.unlink(missing_ok=True)


def save_point(
    run_dir: Path,
    point: Point,
    instances: Sequence[Instance],
    origin: Origin | None = None,
    metrics: Metrics | None = None,
) -> dict[str, Any]:
    """Returns the scores. A stored point is whole or absent, and stays until its successor is on the disk."""
    scores, parts = score_with_parts(instances, metrics)
    origin = origin or Origin(sentences=fingerprint((instance.source, instance.reference) for instance in instances))
    record = {
        "format": FORMAT,
        "point": asdict(point),
        "origin": origin.model_dump(),
        "scores": scores,
        "metrics": metric_digests(metrics or {}),
        "parts": parts,
        "tokenized": instances[0].tokenized,
        "sentence_statistics": statistics.sentence_statistics(instances).tolist(),
    }
    path = _path(run_dir, point)
    with replacing(path) as new_record, replacing(path.with_suffix(".log")) as new_log:
        write_text(new_record, json.dumps(record, separators=(",", ":")) + "\n")
        write_log(new_log, instances)
        path.unlink(missing_ok=True)
    return scores


def metric_digests(metrics: Metrics) -> dict[str, str]:
    return {spec: class_digest(type(metric)) for spec, metric in metrics.items()}


def stored_result(run_dir: Path, point: Point) -> Result | None:
    path = _path(run_dir, point)
    return _load(run_dir, path) if path.is_file() and path.with_suffix(".log").is_file() else None


def off_curve(run_dir: Path, origins: Mapping[Point, Origin]) -> dict[Result, str]:
    """The stored results on the curves of these points that were made from something else, each with the reason."""
    curves = {replace(point, policy=""): origin for point, origin in origins.items()}
    models = {(point.system, point.seed, point.pair): origin.model for point, origin in origins.items()}
    codes = {_of_kind(point): origin.code for point, origin in origins.items() if origin.model}
    found = {}
    for result in load_points(run_dir):
        point, theirs = result.point, result.origin
        model = models.get((point.system, point.seed, point.pair))
        ours = curves.get(replace(point, policy=""))
        reason = theirs.conflict(ours) if ours else None
        if model and theirs.model not in (None, model):
            found[result] = "model"
        elif reason:
            found[result] = reason
        elif point not in origins and theirs.code and codes.get(_of_kind(point), theirs.code) != theirs.code:
            found[result] = "version of the policy's code"
    return found


def _of_kind(point: Point) -> Point:
    return replace(point, policy=point.policy.partition(":")[0])


def check_curves(run_dir: Path, origins: Mapping[Point, Origin]) -> None:
    """Refuses points that would replace, or share a curve with, results that were made from something else."""
    for result, reason in off_curve(run_dir, origins).items():
        option = "--split" if reason == "test set" else "--label"
        raise UserError(
            f"{run_dir} holds the curve {result.point.system!r} of another {reason}. "
            f"Name this one with {option}, or give another --out."
        )


def load_points(run_dir: Path) -> list[Result]:
    """Every stored point of a run, in the order of the files' names. The logs are read only on demand."""
    return [_load(run_dir, path) for path in sorted((run_dir / "results").glob("[!.]*.json"))]


_Scores = create_model(  # type: ignore[call-overload]
    "_Scores",
    unit=(Literal["word", "character", "piece", "ms"], ...),
    sentences=(int, ...),
    signature=(str, ...),
    **dict.fromkeys(("BLEU", "chrF", "length_ratio", "empty", *latency.METRICS), (float | None, ...)),
)


class _Record(BaseModel):
    point: Point
    origin: Origin
    scores: dict[str, Any]
    metrics: dict[str, str] = {}
    parts: dict[str, list[Any]] = {}
    tokenized: bool
    sentence_statistics: list[Any]  # numpy checks these faster


def _load(run_dir: Path, path: Path) -> Result:
    stored = read_versioned(path, FORMAT)
    if stored["format"] == 1:
        stored["origin"] = {"sentences": stored.get("fingerprint"), "model": stored.get("model")}
    try:
        record = _Record.model_validate(stored)
        sentences = _Scores.model_validate(record.scores).sentences
        if not all(isinstance(record.scores.get(spec), float | int | None) for spec in record.metrics):
            raise ValueError("a score must be a number")
        rows = np.array(record.sentence_statistics, dtype=float).reshape(sentences, statistics.COLUMNS)
        parts = {spec: np.array(own, dtype=float).reshape(sentences, 2) for spec, own in record.parts.items()}
        if len(record.origin.pictured or "0" * sentences) != sentences:
            raise ValueError("one flag for each sentence is needed")
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not a readable result. Delete it, and evaluate again.") from error
    log = path.with_suffix(".log")
    return Result(
        record.point, run_dir, log, record.scores, record.tokenized, rows, record.origin, record.metrics, parts
    )


def file_name(*labels: object) -> str:
    """Users' labels as a short name that is safe on any file system. Different labels may give the same name."""
    return re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, labels)).lower())[:80].strip("-")


def _path(run_dir: Path, point: Point) -> Path:
    readable = file_name(point.system, point.policy, point.split, point.image, "seed", point.seed)
    return run_dir / "results" / f"{readable}-{digest(astuple(point))}.json"
