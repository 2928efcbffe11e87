"""Scores the translation of recordings: each as one sentence, or as a whole talk."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics import Metrics, latency
from mmsimt.evaluation.scores import score
from mmsimt.evaluation.statistics import bleu_interval
from mmsimt.stages.base import Stretch
from mmsimt_common.errors import UserError, missing_extra
from mmsimt_common.lines import read_raw_lines

MOST_TALK_WORDS = 12_000  # an hour and more; sharing them out takes time and memory in their square


class Segment(BaseModel):
    """Where a reference's sentence is spoken, in seconds, as MuST-C and IWSLT list it."""

    wav: str
    offset: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    duration: Annotated[float, Field(gt=0, allow_inf_nan=False)]


def speech_instance(index: int, source: str, length: float, stretch: Stretch, separator: str) -> Instance:
    words = stretch.words
    return Instance(
        index=index,
        source=source,
        source_length=length,
        prediction=separator.join(words),
        prediction_length=len(words),
        delays=[word.delay for word in words],
        elapsed=[round(word.delay + 1000 * word.seconds, 1) for word in words],
        unit="ms",
    )


def read_segments(path: Path, recordings: Sequence[Path], references: Sequence[str]) -> list[list[tuple[Segment, str]]]:
    """For each recording, its segments with their references."""
    segments = _parse_segments(path)
    if len(segments) != len(references):
        raise UserError(f"{path} has {len(segments):,} segments, but there are {len(references):,} references")
    talks: dict[str, list[tuple[Segment, str]]] = {recording.stem: [] for recording in recordings}
    if len(talks) < len(recordings):
        raise UserError(f"Two recordings have the same name, so {path} cannot tell them apart")
    for segment, reference in zip(segments, references, strict=True):
        if Path(segment.wav).stem not in talks:
            raise UserError(f"{path} names {segment.wav}, which is not among the recordings")
        talks[Path(segment.wav).stem].append((segment, reference))
    for name, talk in talks.items():
        if not 0 < sum(len(reference.split()) for _, reference in talk) <= MOST_TALK_WORDS:
            raise UserError(f"{path}: the references of {name} must have 1 to {MOST_TALK_WORDS:,} words")
    _omnisteval()
    return list(talks.values())


def _parse_segments(path: Path) -> list[Segment]:
    text, parse = "\n".join(read_raw_lines(path)), json.loads if path.suffix.lower() == ".json" else yaml.safe_load
    form = f"{path} must be a YAML or JSON list of entries with wav, offset and duration"
    try:
        return TypeAdapter(list[Segment]).validate_python(parse(text))
    except ValidationError as error:
        first = error.errors()[0]
        if len(first["loc"]) < 2:
            raise UserError(form) from None
        raise UserError(f"{path}, entry {int(first['loc'][0]) + 1}, {first['loc'][1]}: {first['msg']}") from None
    except (yaml.YAMLError, json.JSONDecodeError, RecursionError):
        raise UserError(form) from None


def score_talks(log: Sequence[Instance], talks: list[list[tuple[Segment, str]]], metrics: Metrics) -> dict[str, Any]:
    """OmniSTEval shares each talk's words out among its references, and gives LongYAAL (Polák et al. 2025)."""
    tool, wanted, written, references = _omnisteval(), [], [], []
    spans: list[dict[str, float]] = []
    for instance, talk in zip(log, talks, strict=True):
        end, words = max(segment.offset + segment.duration for segment, _ in talk), []
        for segment, reference in talk:
            start = 1000 * segment.offset
            words += [tool.Word(word, emission_cu=start, seq_id=len(spans)) for word in reference.lower().split()]
            spans.append(
                {"offset": start, "duration": 1000 * segment.duration, "time_to_recording_end": 1000 * end - start}
            )
            references.append(reference)
        wanted.append(words)
        timed = zip(instance.prediction.split(), instance.delays, instance.elapsed, strict=True)
        written.append([tool.Word(word, emission_cu=delay, emission_ca=elapsed) for word, delay, elapsed in timed])
    shared_out, _ = tool.resegment(wanted, written, spans, references)
    sentences = [
        Instance(index, "", own.source_length, own.prediction, 0, own.emission_cu or [], [], own.reference, "ms")
        for index, own in enumerate(shared_out)
    ]
    for sentence in sentences:
        sentence.bleu_tokenizer = log[0].bleu_tokenizer
    scores = {name: value for name, value in score(sentences, metrics).items() if name not in latency.METRICS}
    for name, aware in (("LongYAAL", False), ("LongYAAL_CA", True)):
        lag = tool.YAALScorer(aware, is_longform=True)(shared_out)
        scores[name] = lag if lag == lag else None  # not a number, where no word counts
    return scores | {"BLEU_interval": bleu_interval(sentences)}


def _omnisteval() -> Any:
    try:
        import omnisteval
    except ModuleNotFoundError:
        raise missing_extra("Scoring whole talks, which uses OmniSTEval,", "segment") from None
    return omnisteval
