"""SimulEval's `instances.log`: one JSON object per sentence, with its translation and delays."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from mmsimt_features.errors import UserError
from mmsimt_features.files import write_text
from mmsimt_features.lines import clean, read_raw_lines

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg")


@dataclass
class Instance:
    """One sentence. `delays[t]` is how much source had been read when target word t was complete."""

    index: int
    source: str
    source_length: float
    prediction: str
    prediction_length: int
    delays: list[int] | list[float]
    elapsed: list[float] = field(default_factory=list)  # cumulative milliseconds, or empty
    reference: str | None = None
    unit: str = "word"  # what delays count: "word", "piece" (subwords, on both sides) or "ms" (speech)
    reference_length: int | None = None  # None: the reference's words
    tokenized: bool = False

    def to_json(self) -> str:
        return json.dumps({key: value for key, value in vars(self).items() if value is not None})


# The bound is a day in milliseconds.
Amount = Annotated[float, Field(ge=0, le=86_400_000, strict=True, allow_inf_nan=False)]


class _Line(BaseModel):
    """What other systems' logs may hold. Further keys are ignored."""

    index: int | None = None
    source: str | list[str] = ""
    source_length: Amount
    prediction: str
    delays: list[Amount]
    elapsed: list[Amount] | None = None
    reference: str | None = None
    unit: Literal["word", "piece", "ms"] | None = None
    reference_length: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    tokenized: bool = False


def read_log(path: Path) -> list[Instance]:
    """The sentences of any system's log, with a text or a speech source, in the file's order."""
    instances: dict[int, Instance] = {}
    for number, text in enumerate(read_raw_lines(path), 1):
        if not text.strip():
            continue
        try:
            instance = _parse(text, position=len(instances))
            _check_against_earlier(instance, instances)
        except UserError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        instances[instance.index] = instance
    if not instances:
        raise UserError(f"{path} holds no sentences")
    return list(instances.values())


def write_log(path: Path, instances: Iterable[Instance]) -> None:
    write_text(path, "".join(instance.to_json() + "\n" for instance in instances))


def _parse(text: str, position: int) -> Instance:
    try:
        line = _Line.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"]:
            raise UserError(f"key {problem['loc'][0]!r}: {problem['msg']}") from None
        raise UserError("not a JSON object. A SimulEval log has one whole object on each line.") from None
    unit = line.unit or ("ms" if _is_speech(line) else "word")
    _check_delays(line, unit)
    number = float if unit == "ms" else int
    return Instance(
        index=position if line.index is None else line.index,
        source=clean(line.source if isinstance(line.source, str) else " ".join(line.source)),
        source_length=number(line.source_length),
        prediction=clean(line.prediction),
        prediction_length=len(line.delays),
        delays=[number(delay) for delay in line.delays],
        elapsed=line.elapsed or [],
        reference=None if line.reference is None else clean(line.reference),
        unit=unit,
        reference_length=_reference_length(line, unit),
        tokenized=line.tokenized,
    )


def _is_speech(line: _Line) -> bool:
    """SimulEval describes an audio file as a list of lines; other tools give its name."""
    if isinstance(line.source, list):
        return len(line.source) != line.source_length
    return line.source.lower().endswith(AUDIO_SUFFIXES) and len(line.source.split()) != line.source_length


def _check_delays(line: _Line, unit: str) -> None:
    if line.delays != sorted(line.delays):
        raise UserError("'delays' must never decrease")
    if line.delays and not line.source_length:
        raise UserError("'source_length' is 0, but there are delays")
    if line.elapsed and len(line.elapsed) != len(line.delays):
        raise UserError(f"{len(line.elapsed)} times in 'elapsed' for {len(line.delays)} delays")
    if unit != "ms" and any(amount % 1 for amount in (line.source_length, *line.delays)):
        raise UserError(f"""'delays' and 'source_length' must count whole {unit}s. For speech, add "unit": "ms".""")


def _reference_length(line: _Line, unit: str) -> int | None:
    """The reference's length in whatever has one delay each: words, characters or subwords."""
    words = line.prediction.split()
    if unit == "piece" or line.reference_length is not None or len(line.delays) == len(words):
        return line.reference_length
    if len(line.delays) == len("".join(words)):  # simuleval --eval-latency-unit char
        return None if line.reference is None else len(line.reference.strip())
    raise UserError(
        f"{len(line.delays)} delays for a prediction of {len(words)} words. "
        "If there is one for each subword, give the reference's subwords as 'reference_length'."
    )


def _check_against_earlier(instance: Instance, earlier: dict[int, Instance]) -> None:
    if instance.index in earlier:
        raise UserError(f"index {instance.index} appears twice. Were two logs joined?")
    first = next(iter(earlier.values()), instance)
    if (instance.reference is None) != (first.reference is None):
        raise UserError("either every sentence has a 'reference', or none")
    for key in ("unit", "tokenized"):
        if getattr(instance, key) != getattr(first, key):
            raise UserError(f"{key!r} is {getattr(instance, key)}, but {getattr(first, key)} on the first line")
