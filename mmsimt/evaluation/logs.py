"""SimulEval's `instances.log`: one JSON object per sentence, with its translation and delays."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from mmsimt_common.errors import UserError
from mmsimt_common.files import write_text
from mmsimt_common.lines import read_raw_lines

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".aiff", ".webm", ".mp4", ".mkv")
END_MARK = "</s>"  # SimulEval 1.0 logs it as a word, with a delay
SPEECH_SLACK_MS = 1000  # recordings are read in blocks, so the last delay may pass the end a little
OTHER_FORMATS = {
    ("durations", "intervals"): "SimulEval's log of speech output. Only translations into text can be scored.",
    ("emission_cu", "emission_ca", "segid"): "OmniSTEval's resegmented output. Score it with omnisteval.",
    (
        "total_audio_processed",
        "model_loading_time",
        "metadata",
    ): "a simulstream log. Score it with simulstream or omnisteval.",
}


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
    unit: str = "word"  # what delays count: "word", "character", "piece" (subwords, on both sides) or "ms" (speech)
    reference_length: int | None = None  # None: the reference's words
    tokenized: bool = False
    bleu_tokenizer: str | None = None  # None fits the references
    subword_delays: bool | None = None  # the source counts words and the target subwords
    end_mark: bool | None = None  # as in SimulEval 1.0, the last delay is the end mark's, and the lags count it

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
    unit: Literal["word", "character", "piece", "ms"] | None = None
    reference_length: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    tokenized: bool = False
    bleu_tokenizer: str | None = None
    subword_delays: bool | None = None
    end_mark: bool | None = None
    prediction_spm: list[str] | None = None  # simuleval --eval-latency-unit spm


def read_log(path: Path) -> list[Instance]:
    """The sentences of any system's log, with a text or a speech source, by their index. Strings stay as they are."""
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
    if absent := next((index for index in range(min(instances), max(instances)) if index not in instances), None):
        raise UserError(f"{path} lacks the sentence of index {absent}, so its scores would not be the test set's")
    return [instances[index] for index in sorted(instances)]


def write_log(path: Path, instances: Iterable[Instance]) -> None:
    write_text(path, "".join(instance.to_json() + "\n" for instance in instances))


def _parse(text: str, position: int) -> Instance:
    try:
        line = _Line.model_validate_json(text)
    except ValidationError as error:
        raise UserError(_other_format(text) or _problem(error)) from None
    if line.prediction.lower().endswith(AUDIO_SUFFIXES) and (other := _other_format(text)):
        raise UserError(other)
    unit = line.unit or ("ms" if _is_speech(line) else "word")
    words = line.prediction.split(" ")
    end_mark = line.end_mark or (words[-1] == END_MARK and '"metric"' in text) or None
    prediction = " ".join(word for word in words if word != END_MARK) if end_mark else line.prediction
    _check_delays(line, unit, slack=1 if end_mark else 0)
    number = float if unit == "ms" else int
    return Instance(
        index=position if line.index is None else line.index,
        source=line.source if isinstance(line.source, str) else " ".join(line.source),
        source_length=number(line.source_length),
        prediction=prediction,
        prediction_length=len(line.delays),
        delays=[number(delay) for delay in line.delays],
        elapsed=line.elapsed or [],
        reference=line.reference,
        unit=unit,
        reference_length=_reference_length(line, prediction, unit, bool(end_mark)),
        tokenized=line.tokenized,
        bleu_tokenizer=line.bleu_tokenizer,
        subword_delays=line.subword_delays or line.prediction_spm is not None or None,
        end_mark=end_mark,
    )


def _problem(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["loc"]:
        return f"key {first['loc'][0]!r}: {first['msg']}"
    return "not a JSON object. A SimulEval log has one whole object on each line."


def _other_format(text: str) -> str | None:
    for keys, advice in OTHER_FORMATS.items():
        if any(f'"{key}":' in text for key in keys):
            return f"this is {advice}"
    return None


def _is_speech(line: _Line) -> bool:
    """SimulEval describes an audio file as a list of lines; other tools give its name."""
    if isinstance(line.source, list):
        return len(line.source) != line.source_length
    return line.source.lower().endswith(AUDIO_SUFFIXES) and len(line.source.split()) != line.source_length


def _check_delays(line: _Line, unit: str, slack: int) -> None:
    if line.delays != sorted(line.delays):
        raise UserError("'delays' must never decrease")
    if line.delays and not line.source_length:
        raise UserError("'source_length' is 0, but there are delays")
    if line.delays and line.delays[-1] > line.source_length + (SPEECH_SLACK_MS if unit == "ms" else slack):
        raise UserError(f"the delay {line.delays[-1]:g} is past the end of the source, at {line.source_length:g}")
    if line.elapsed and len(line.elapsed) != len(line.delays):
        raise UserError(f"{len(line.elapsed)} times in 'elapsed' for {len(line.delays)} delays")
    if unit != "ms" and any(amount % 1 for amount in (line.source_length, *line.delays)):
        raise UserError(f"""'delays' and 'source_length' must count whole {unit}s. For speech, add "unit": "ms".""")


def _reference_length(line: _Line, prediction: str, unit: str, end_mark: bool) -> int | None:
    """The reference's length in whatever has one delay each, as SimulEval counts it: words, characters or subwords."""
    words, delays = prediction.split(), len(line.delays) - end_mark
    if (
        unit == "piece"
        or line.prediction_spm is not None
        or line.subword_delays
        or (line.reference_length is not None and not end_mark)
    ):
        return line.reference_length
    if delays in (len(words), len(prediction.split(" "))):
        return None
    if delays == len(prediction.replace(" ", "")):  # simuleval --eval-latency-unit char
        reference = line.reference or ""
        return None if line.reference is None else len(reference.replace(" ", "") if end_mark else reference.strip())
    raise UserError(
        f"{delays} delays for a prediction of {len(words)} words. "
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
