"""Fits a model's word prior, and leaves the pictures that it has not seen to the lattice stage."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np
import torch

from mmsimt.config.schema import TrainingConfig
from mmsimt.data.batching import Dataset
from mmsimt.data.corpus import sample
from mmsimt.data.moses import unescape
from mmsimt.experiment.inputs import Inputs
from mmsimt.models.fusions import WordPrior
from mmsimt.training.predictor import Captions, Pictures, fit_predictor
from mmsimt_features.detectors import load_recorded
from mmsimt_features.detectors.spec import kind_of
from mmsimt_features.errors import UserError
from mmsimt_features.files import digest, replacing
from mmsimt_features.progress import progress_bar
from mmsimt_features.store import FeatureStore

MAX_PICTURES = 100_000  # that the predictor learns from
PICTURED_SHARE = 2 / 3  # of `training.pairs`; the rest keep the action head good without a picture

Key = TypeVar("Key", bound=Hashable)


def prepare_prior(inputs: Inputs, prior: WordPrior, dataset: Dataset, seed: int, fit: bool) -> None:
    """Without `fit`, only the data set is prepared: a checkpoint holds the predictor."""
    store, rows, config = dataset.features, dataset.image_rows, inputs.system.training
    assert store is not None and rows is not None
    random = np.random.default_rng(seed)
    every = random.permutation(np.unique(rows[rows >= 0]))
    if len(every) < 2:
        raise UserError("model.fusion: prior needs at least two training pictures")
    count = min(max(1, round(config.prior.held_out * len(every))), len(every) - 1)
    unseen = np.isin(rows, every[:count])
    if fit:
        taught = np.flatnonzero(np.isin(rows, every[count:][:MAX_PICTURES]))
        pictures, held_out = (_pictures(store, dataset, rows, pairs) for pairs in (taught, np.flatnonzero(unseen)))
        kind = kind_of(store.detector)
        captions = _captions(inputs, dataset, pictures, unseen) if kind.reads_text and config.prior.captions else None
        torch.manual_seed(seed)
        fit_predictor(prior.predictor, pictures, held_out, captions, kind.whole_first, config.prior.epochs)
    dataset.pairs, dataset.image_rows = _for_the_gate(dataset.pairs, np.where(unseen, rows, -1), config, random)


def _for_the_gate(
    pairs: np.ndarray, rows: np.ndarray, config: TrainingConfig, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    pairs = random.permutation(pairs)
    most = config.pairs or len(pairs)
    pictured = pairs[rows[pairs] >= 0][: max(1, round(PICTURED_SHARE * most))]
    plain = pairs[rows[pairs] < 0][: most - len(pictured)]
    mismatched = pictured[: round(config.prior.mismatched * len(pictured))]
    rows[mismatched] = rows[random.choice(pictured, len(mismatched))]
    return np.concatenate([pictured, plain]), rows


def _pictures(store: FeatureStore, dataset: Dataset, rows: np.ndarray, pairs: np.ndarray) -> Pictures:
    bags = _bags(dataset, zip(rows[pairs].tolist(), pairs.tolist(), strict=True))
    return Pictures(store, np.array(list(bags)), list(bags.values()))


def _bags(dataset: Dataset, pairs: Iterable[tuple[Key, int]]) -> dict[Key, np.ndarray]:
    """The target pieces of all the pairs that share a key."""
    pieces: dict[Key, list[np.ndarray]] = {}
    for key, pair in pairs:
        pieces.setdefault(key, []).append(dataset.corpus.target.of(range(pair, pair + 1)))
    return {key: np.unique(np.concatenate(own)).astype(np.int64) for key, own in pieces.items()}


def _captions(inputs: Inputs, dataset: Dataset, pictures: Pictures, unseen: np.ndarray) -> Captions | None:
    """The sources that name a picture, be it at hand or not. None if no picture has one of them."""
    corpus, rows = dataset.corpus, np.asarray(dataset.image_rows)
    sources = {
        pair: corpus.source.of(range(pair, pair + 1)).tobytes()
        for pair, name in enumerate(corpus.image_names())
        if name
    }
    chosen = sample(dict.fromkeys(sources.values()), inputs.system.training.prior.captions)
    place_of = {source: place for place, source in enumerate(chosen)}
    bags = _bags(
        dataset, ((place_of[text], pair) for pair, text in sources.items() if text in place_of and not unseen[pair])
    )
    kept = {place: new for new, place in enumerate(bags)}
    own = {int(rows[pair]): kept[place] for pair, text in sources.items() if (place := place_of.get(text, -1)) in kept}
    of_pictures = np.array([own.get(row, -1) for row in pictures.rows.tolist()])
    if (of_pictures < 0).all():
        return None
    texts = [unescape(dataset.vocabularies.source.decode(np.frombuffer(each, np.uint16).tolist())) for each in chosen]
    return Captions(
        torch.from_numpy(_embed(inputs, pictures.store, texts)[list(kept)]), list(bags.values()), of_pictures
    )


def _embed(inputs: Inputs, store: FeatureStore, texts: list[str]) -> np.ndarray:
    """Kept in the run's cache, since it may take as long as the pictures did."""
    path = inputs.out / "cache" / f"captions-{digest([store.detector.weights, texts])}.npy"
    with inputs.team.leader_first():
        if not path.exists():
            encoder, parts = load_recorded(store.detector, inputs.device), []
            with progress_bar() as bar:
                task = bar.add_task("Embedding the captions", total=len(texts))
                for part in encoder.embed_captions(texts):
                    parts.append(part.astype(np.float16))
                    bar.advance(task, len(part))
            with replacing(path) as partial, partial.open("wb") as file:
                np.save(file, np.concatenate(parts))
    return np.load(path)
