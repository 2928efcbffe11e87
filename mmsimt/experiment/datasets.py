"""A system's training text, encoded and joined with its pictures."""

import itertools
import logging
from pathlib import Path

import numpy as np

from mmsimt.data.batching import Dataset
from mmsimt.data.corpus import Corpus, Files, Part, learn_vocabularies, split_files
from mmsimt.data.pictures import TrainingPictures
from mmsimt.data.tokenizer import Vocabularies
from mmsimt.experiment.inputs import Inputs
from mmsimt.experiment.synthetic import training_files
from mmsimt.models.model import Model

log = logging.getLogger(__name__)


def prepare_text(
    inputs: Inputs, start: Model | None, parents: dict[str, Path], folder: Path
) -> tuple[Vocabularies, Corpus, dict[str, range]]:
    """Also gives the corpus's parts that belong to each language pair."""
    cache = inputs.out / "cache"
    known = start.languages if start else {}

    def parts_of(files: list[Files], *codes: str) -> list[Part]:
        characters = [known[code].characters if code in known else code in inputs.unspaced for code in codes]
        return [Part(each, *characters) for each in files]

    own = [part for data in inputs.pairs for part in parts_of(split_files(data, data.train), data.source, data.target)]
    vocabularies = start.vocabularies if start else learn_vocabularies(own, inputs.data, cache)
    stand_ins = bool(vocabularies.source.stand_ins)
    parts = [
        parts_of(training_files(inputs, data, parents, folder, stand_ins), data.source, data.target)
        for data in inputs.pairs
    ]
    corpus = Corpus.prepare([part for each in parts for part in each], inputs.data, vocabularies, cache)
    ends = itertools.pairwise(itertools.accumulate(map(len, parts), initial=0))
    return vocabularies, corpus, {data.pair: range(*own) for data, own in zip(inputs.pairs, ends, strict=True)}


def make_dataset(inputs: Inputs, model: Model, corpus: Corpus, parts: dict[str, range]) -> Dataset:
    system = inputs.system
    outputs = {corpus.span(own): model.for_pair(pair).output for pair, own in parts.items()}
    dataset = Dataset(corpus, model.vocabularies, inputs.data.unit, np.arange(len(corpus)), outputs)
    dataset.temperature, dataset.pair_weights = system.training.temperature, system.training.pair_weights
    if inputs.features is not None:
        listed = inputs.pairs[0].path(inputs.data.train.images[0])
        dataset.pairs, rows = inputs.join_images(corpus.image_names(), listed, inputs.features)
        log.info("%s of them have an image", f"{(rows >= 0).sum():,}")
        if system.trains_with_pictures:
            dataset.pictures = TrainingPictures(inputs.features, rows)
    elif model.card.detector and not model.network.fusion.added_later:
        dataset.blank_features = model.card.detector.width
    return dataset
