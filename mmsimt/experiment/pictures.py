"""Prepares the stages that add a picture to a finished translator.

Some pictures are held out of all that learns what a picture says. The action head then learns from those, as it
will from a user's, how far to trust one.
"""

from collections.abc import Hashable, Iterable
from functools import cached_property

import numpy as np
import torch

from mmsimt.data.batching import Dataset
from mmsimt.data.corpus import sample
from mmsimt.data.moses import unescape
from mmsimt.data.pictures import Imitator, MixedPictures
from mmsimt.experiment.inputs import Inputs
from mmsimt.models.fusions.adapter import Adapter
from mmsimt.models.fusions.prior import WordPrior
from mmsimt.models.fusions.reader import PiecePredictor
from mmsimt.models.network import Network
from mmsimt.training.predictor import Captions, Pictures, fit_predictor
from mmsimt_common.errors import UserError
from mmsimt_common.files import digest, replacing
from mmsimt_common.progress import progress_bar
from mmsimt_features.detectors import load_recorded
from mmsimt_features.detectors.spec import kind_of

MAX_PICTURES = 100_000  # that the predictor learns from
PICTURED_SHARE = 0.5  # of the action head's pairs, at most; the rest keep it good without a picture
REAL_SHARE = 0.3  # of an adapter's draws for a sentence whose picture can also be imitated


def prepare_added_fusion(inputs: Inputs, network: Network, dataset: Dataset, seed: int, resumed: bool) -> None:
    """Chooses the data set's pairs and pictures, and fits what is fitted apart, unless a checkpoint holds it."""
    system, fusion = inputs.system, network.fusion
    stage = _Stage(inputs, dataset, seed)
    if system.fits_fusion and not resumed:
        torch.manual_seed(seed)
        if isinstance(fusion, WordPrior):
            stage.fit(fusion.predictor)
        elif isinstance(fusion, Adapter):
            predictor = PiecePredictor(stage.store.detector.width, len(dataset.vocabularies.target))
            stage.fit(predictor.to(network.device))
            fusion.reader.load_state_dict(predictor.state_dict(), strict=False)
    imitator = stage.imitator if isinstance(fusion, Adapter) else None
    captions = stage.captions[1] if imitator else np.full_like(stage.rows, -1)
    for_head = system.training.objective_class.trains_head is not None
    rows = np.where(stage.unseen == for_head, stage.rows, -1)
    real_share = 1 if for_head else REAL_SHARE
    dataset.pictures = MixedPictures(
        stage.store, rows, captions, imitator, real_share, system.training.prior.mismatched
    )
    pairs = np.random.default_rng(seed).permutation(dataset.pairs)
    most = system.training.pairs or len(pairs)
    pictured = pairs[dataset.pictures.has(pairs)][: max(1, round(PICTURED_SHARE * most)) if for_head else most]
    plain = pairs[~np.isin(pairs, pictured)][: most - len(pictured) if for_head else 0]
    rows[plain] = captions[plain] = -1
    dataset.pairs = np.concatenate([pictured, plain])


class _Stage:
    def __init__(self, inputs: Inputs, dataset: Dataset, seed: int) -> None:
        assert dataset.pictures is not None
        self.inputs, self.dataset, self.config = inputs, dataset, inputs.system.training.prior
        self.store, self.rows = dataset.pictures.store, dataset.pictures.rows
        self.kind = kind_of(self.store.detector)
        every = np.random.default_rng(seed).permutation(np.unique(self.rows[self.rows >= 0]))
        if len(every) < 2:
            raise UserError(f"model.fusion: {inputs.system.model.fusion} needs at least two training pictures")
        count = min(max(1, round(self.config.held_out * len(every))), len(every) - 1)
        self.unseen = np.isin(self.rows, every[:count])  # for each pair
        self.taught = np.isin(self.rows, every[count:][:MAX_PICTURES])

    def fit(self, predictor: PiecePredictor) -> None:
        captions = None
        if self.imitator:
            places = np.where(self.unseen, -1, self.captions[1])
            bags = self._bags((int(places[pair]), int(pair)) for pair in np.flatnonzero(places >= 0))
            captions = Captions(self.imitator, np.array(list(bags)), list(bags.values()))
        pictures, held_out = self._pictures(self.taught), self._pictures(self.unseen)
        fit_predictor(predictor, pictures, held_out, captions, self.kind.whole_first, self.config.epochs)

    @cached_property
    def captions(self) -> tuple[list[str], np.ndarray]:
        """The sources that name a picture, be it at hand or not; and each pair's place among them, or -1."""
        corpus, tokenizer = self.dataset.corpus, self.dataset.vocabularies.source
        sources = [
            tuple(corpus.source.of(range(pair, pair + 1)).tolist()) if name else ()
            for pair, name in enumerate(corpus.image_names())
        ]
        chosen = sample(dict.fromkeys(filter(None, sources)), self.config.captions)
        place_of = {source: place for place, source in enumerate(chosen)}
        texts = [unescape(tokenizer.decode(source)) for source in chosen]
        return texts, np.array([place_of.get(source, -1) for source in sources])

    @cached_property
    def imitator(self) -> Imitator | None:
        """None unless the encoder has a text tower, and some picture has one of the captions."""
        if not self.kind.reads_text or not self.config.captions:
            return None
        texts, places = self.captions
        paired = self.taught & (places >= 0)
        if not paired.any():
            return None
        rows, first = np.unique(self.rows[paired], return_index=True)
        parts = np.array_split(rows, 1 + len(rows) // 256)
        pictures = np.concatenate([self.store.read(part)[0][:, 0].copy() for part in parts])
        return Imitator(self._embed(texts), places[paired][first], pictures)

    def _pictures(self, wanted: np.ndarray) -> Pictures:
        bags = self._bags((int(self.rows[pair]), int(pair)) for pair in np.flatnonzero(wanted))
        return Pictures(self.store, np.array(list(bags)), list(bags.values()))

    def _bags[Key: Hashable](self, pairs: Iterable[tuple[Key, int]]) -> dict[Key, np.ndarray]:
        """The target pieces of all the pairs that share a key."""
        pieces: dict[Key, list[np.ndarray]] = {}
        for key, pair in pairs:
            pieces.setdefault(key, []).append(self.dataset.corpus.target.of(range(pair, pair + 1)))
        return {key: np.unique(np.concatenate(own)).astype(np.int64) for key, own in pieces.items()}

    def _embed(self, texts: list[str]) -> np.ndarray:
        """Kept in the run's cache, since it may take as long as the pictures did."""
        inputs, detector = self.inputs, self.store.detector
        path = inputs.out / "cache" / f"captions-{digest([detector.weights, texts])}.npy"
        with inputs.team.leader_first():
            if not path.exists():
                encoder, parts = load_recorded(detector, inputs.device), []
                with progress_bar() as bar:
                    task = bar.add_task("Embedding the captions", total=len(texts))
                    for part in encoder.embed_captions(texts):
                        parts.append(part.astype(np.float16))
                        bar.advance(task, len(part))
                with replacing(path) as partial, partial.open("wb") as file:
                    np.save(file, np.concatenate(parts))
        return np.load(path)
