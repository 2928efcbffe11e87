"""Translating text that has no sentence ends, and scoring it after re-alignment to the reference."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from mmsimt.decoding.segmenter import FULL_STOP, as_spoken
from mmsimt.decoding.sentence import Translation
from mmsimt.decoding.stream import SENTENCES_AT_ONCE, Stream
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics import Metrics
from mmsimt.evaluation.testset import TestSet
from mmsimt_common.errors import UserError, missing_extra

log = logging.getLogger(__name__)

MAX_SENTENCES = 5000  # re-alignment takes time in the square of the length
WITHIN_A_SENTENCE = ("AP", "ATD", "YAAL", "CW")  # not defined for delays that lie outside their sentence


def stream_lines(test_set: TestSet, translator: Translator, policy: str | None) -> list[Instance]:
    """Each line is a stream of its own, in which the segmenter finds the sentences."""
    instances = []
    for place, line in enumerate(test_set.sources):
        translation = Translation("", [], 0)
        if line:
            image = None if test_set.images is None else test_set.images[place]
            stream = translator.stream(policy, image, test_set.tokenized, segment=True)
            try:
                translation = Translation(
                    stream.separator.join(stream.push(line, final=True)), stream.delays, stream.read
                )
            except UserError as error:
                raise UserError(f"line {test_set.start + place + 1}: {error}") from None
        instances.append(_in_words(test_set.instance(translator, place, translation)))
    return instances


def score_unsegmented(
    test_set: TestSet, translator: Translator, policy: str | None, metrics: Metrics
) -> dict[str, Any]:
    """The scores of the source as one stream without punctuation; under `given`, with its boundaries given."""
    from mmsimt.evaluation.scores import score  # `translate` should not wait for sacrebleu

    if translator.models[-1].target_language.characters:
        raise UserError("--segment re-aligns the output word by word, so it needs a target language with spaces")
    if len(test_set.sources) > MAX_SENTENCES:
        raise UserError(f"--segment re-aligns at most {MAX_SENTENCES:,} sentences")
    rows = [
        (as_spoken(source.split()), reference)
        for source, reference in zip(test_set.sources, test_set.references or (), strict=True)
    ]
    sentences = [words for words, reference in rows if words and reference]
    if not sentences:
        raise UserError("There are no sentences to score")
    references = [reference for words, reference in rows if words and reference]
    spoken = replace(test_set, sources=[" ".join(words) for words in sentences], references=references, images=None)
    image = None if test_set.images is None else test_set.images[0]
    found = score(_with_found_boundaries(spoken, translator, policy, image), metrics)
    given = score(_with_given_boundaries(spoken, translator, policy, image), metrics)
    if given["AL"] is not None:
        shown = policy or translator.model.direction.policy
        log.info("%s with the boundaries given: BLEU %.2f, AL %.2f", shown, given["BLEU"], given["AL"])
    return found | dict.fromkeys(WITHIN_A_SENTENCE) | {"given": given}


def realign(words: Sequence[str], references: Sequence[str]) -> list[int]:
    """How many of the words go to each reference, so that the word error rate is least."""
    try:
        from mweralign import align_texts
    except ModuleNotFoundError:
        raise missing_extra("Scoring with --segment, which re-aligns the output with mweralign,", "segment") from None
    if not words:
        return [0] * len(references)
    # The aligner gives a meaning to some words, such as ###, so it sees numbers in their place.
    numbers: dict[str, int] = {}

    def numbered(text: Sequence[str]) -> str:
        return " ".join(str(numbers.setdefault(word.lower(), len(numbers))) for word in text)

    aligned = align_texts("\n".join(numbered(reference.split()) for reference in references), numbered(words))
    return [len(line.split()) for line in aligned.split("\n")]


def _with_found_boundaries(spoken: TestSet, translator: Translator, policy: str | None, image: Any) -> list[Instance]:
    """A delay counts from the start of the reference's own source sentence, so it can be negative or pass its end."""
    stream = translator.stream(policy, image, spoken.tokenized, segment=True)
    words = stream.push(" ".join(spoken.sources), final=True)
    ends = list(itertools.accumulate(realign(words, spoken.references or ())))
    instances, before = [], 0
    for place, (source, start, end) in enumerate(zip(spoken.sources, [0, *ends[:-1]], ends, strict=True)):
        delays = [delay - before for delay in stream.delays[start:end]]
        translation = Translation(" ".join(words[start:end]), delays, len(source.split()))
        instances.append(_in_words(spoken.instance(translator, place, translation)))
        before += translation.source_length
    return instances


def _with_given_boundaries(spoken: TestSet, translator: Translator, policy: str | None, image: Any) -> list[Instance]:
    """The full stop comes with the last word, at no cost in lag."""
    texts = [f"{source} {FULL_STOP}" for source in spoken.sources]
    instances = []
    for place, (words, stream) in enumerate(_stream_each(texts, translator, policy, image, spoken.tokenized)):
        length = stream.read - 1
        translation = Translation(" ".join(words), [min(delay, length) for delay in stream.delays], length)
        instances.append(_in_words(spoken.instance(translator, place, translation)))
    return instances


def _stream_each(
    texts: list[str], translator: Translator, policy: str | None, image: Any, tokenized: bool
) -> Iterator[tuple[Sequence[str], Stream]]:
    """Each text's translation, and the stream that gave it."""
    regions = translator.regions(image)
    if len(translator.models) > 1:  # a pivot has no one engine that could step its streams together
        for text in texts:
            stream = translator.stream(policy, regions, tokenized)
            yield stream.push(text, final=True), stream
        return
    engine, chosen = translator.engine(), translator.policy(policy)
    for start in range(0, len(texts), SENTENCES_AT_ONCE):
        streams = []
        for text in texts[start : start + SENTENCES_AT_ONCE]:
            streams.append(Stream(engine, chosen, regions, tokenized))
            streams[-1].feed(text, final=True)
        engine.advance([hypothesis for stream in streams for hypothesis in stream.hypotheses()])
        for stream in streams:
            yield stream.collect(), stream


def _in_words(instance: Instance) -> Instance:
    """A stream counts words, whatever the model's unit."""
    return replace(instance, unit="word", reference_length=None)
