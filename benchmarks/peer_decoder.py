"""CTranslate2 on a Transformer of our size, with random weights, made to read and write as many pieces as we do."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import numpy as np
import torch

from mmsimt import Translator
from mmsimt.decoding.hypothesis import Hypothesis


class Schedule(NamedTuple):
    """Of one sentence."""

    source: list[str]
    target: list[str]
    calls: list[tuple[int, int, int]]  # the source pieces read, and the target pieces before and after


def schedules(translator: Translator, lines: Sequence[str], policy: str, tokenized: bool) -> list[Schedule]:
    """A word after which nothing is written costs the peer no call."""
    chosen, found = translator.policy(policy), []
    hypotheses = [Hypothesis(translator.read_whole(line, tokenized).source, chosen) for line in lines]
    translator.engine().advance(hypotheses)
    for each in hypotheses:
        ends, written, calls = each.source.unit_ends, 0, []
        for read, own in itertools.groupby([*each.delays, len(ends)]):
            calls.append((ends[read - 1], written, written := written + len(list(own))))
        found.append(Schedule([*map(str, each.source.pieces)], [*map(str, each.pieces), "2"], calls))
    return found


class Peer:
    def __init__(self, translator: Translator, folder: Path, precision: str) -> None:
        if not (folder / "model.bin").exists():
            _spec(translator).save(str(folder))
        self._model = ctranslate2.Translator(str(folder), compute_type=precision, intra_threads=torch.get_num_threads())

    def stream(self, sentences: Sequence[Schedule]) -> None:
        for source, target, calls in sentences:
            for read, before, after in calls:
                self._translate([source[:read]], after, target_prefix=[target[:before]])

    def file(self, sentences: Sequence[Schedule], batch_size: int = 128) -> None:
        """Each batch writes the mean of its sentences' lengths, so none waits for the longest."""
        ordered = sorted(sentences, key=lambda each: len(each.source))
        for start in range(0, len(ordered), batch_size):
            batch = ordered[start : start + batch_size]
            self._translate([each.source for each in batch], round(np.mean([len(each.target) for each in batch])))

    def _translate(self, sources: list[list[str]], length: int, **options: Any) -> None:
        lengths = {"min_decoding_length": length, "max_decoding_length": length}
        self._model.translate_batch(sources, beam_size=1, **lengths, **options)


def _spec(translator: Translator) -> Any:
    config, pieces = translator.model.card.model, len(translator.model.vocabularies.target)
    width, random = config.width, np.random.default_rng(0)
    spec = ctranslate2.specs.TransformerSpec.from_config((config.encoder_layers, config.joiner_layers), config.heads)

    def matrix(layer: Any, outputs: int, inputs: int = width) -> None:
        layer.weight = random.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)

    def norm(layer: Any) -> None:
        layer.gamma, layer.beta = np.ones(width, np.float32), np.zeros(width, np.float32)

    def attention(layer: Any, *widths: int) -> None:
        norm(layer.layer_norm)
        for linear, count in zip(layer.linear, widths, strict=True):
            matrix(linear, count * width)

    for side in (spec.encoder, spec.decoder):
        norm(side.layer_norm)
        for layer in side.layer:
            attention(layer.self_attention, 3, 1)
            if side is spec.decoder:
                attention(layer.attention, 1, 2, 1)
            norm(layer.ffn.layer_norm)
            matrix(layer.ffn.linear_0, config.feed_forward)
            matrix(layer.ffn.linear_1, width, config.feed_forward)
    for layer in (spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection):
        matrix(layer, pieces)
    names = ["<unk>", "<s>", "</s>", *map(str, range(3, pieces))]
    spec.register_source_vocabulary(names)
    spec.register_target_vocabulary(names)
    spec.validate()
    spec.optimize()
    return spec
